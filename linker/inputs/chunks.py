"""Hand a network its examples, a few whole threads at a time."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from db.common.errors import BadInputError
from db.common.records import Entity, Thread
from linker.inputs.examples import Example, make_examples
from linker.inputs.pruning import pruned
from linker.settings import LinkerSettings

CHUNK_MENTIONS = 256

BaseScorer = Callable[[Example], Sequence[float]]
"""Gives a score for each of `example.entities`, in their order. Higher is better."""


def _with_base_scores(examples: list[Example], base: BaseScorer | None) -> list[Example]:
    for example in examples:
        if base and example.entities and not example.is_context_mention:
            scores = [float(score) for score in base(example)]
            if len(scores) != len(example.entities) or not all(map(math.isfinite, scores)):
                raise BadInputError(
                    f"The base linker gave {scores} for {example.name!r}. It must give one finite "
                    f"number for each of the {len(example.entities)} candidates."
                )
            example.base_scores = scores
    return examples


def example_chunks(
    threads: Iterable[Thread],
    entities: Mapping[str, Entity],
    settings: LinkerSettings,
    base: BaseScorer | None,
) -> Iterator[list[Example]]:
    """Yield the examples of a few whole threads at a time, which bounds memory."""
    chunk: list[Example] = []
    for thread in threads:
        examples = make_examples(
            [thread], entities, kinds=settings.read_kinds, with_context_mentions=True
        )
        chunk += map(pruned, examples) if settings.prior else examples
        if len(chunk) >= CHUNK_MENTIONS:
            yield _with_base_scores(chunk, base)
            chunk = []
    if chunk:
        yield _with_base_scores(chunk, base)
