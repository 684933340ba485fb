"""Hand a network its examples, a few whole threads at a time."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from db.common.errors import BadInputError
from db.common.records import Entity, Thread
from linker.inputs.examples import Example, make_examples
from linker.settings import LinkerSettings

CHUNK_MENTIONS = 256

BaseScorer = Callable[[Example], Sequence[float]]
"""Gives a score for each of `example.entities`, in their order. Higher is better."""


def _with_base_scores(examples: list[Example], base: BaseScorer | None) -> list[Example]:
    for example in examples:
        if base and example.entities and not example.is_bystander:
            scores = [float(score) for score in base(example)]
            if len(scores) != len(example.entities) or not all(map(math.isfinite, scores)):
                raise BadInputError(
                    f"The base linker gave {scores} for {example.name!r}. It must give one finite "
                    f"number for each of the {len(example.entities)} candidates."
                )
            example.base_scores = scores
    return examples


def _without_guesses(bystander: Example) -> Example:
    """A neighbour speaks through its priors, so candidates without one need not be read."""
    candidates, entities = bystander.mention.candidates, bystander.entities
    kept = [at for at, each in enumerate(candidates) if each.prior] or range(min(1, len(entities)))
    bystander.mention = replace(bystander.mention, candidates=[candidates[at] for at in kept])
    bystander.entities = [entities[at] for at in kept]
    return bystander


def example_chunks(
    threads: Iterable[Thread],
    entities: Mapping[str, Entity],
    settings: LinkerSettings,
    base: BaseScorer | None,
) -> Iterator[list[Example]]:
    """Yield the examples of a few whole threads at a time, which bounds memory."""
    chunk: list[Example] = []
    for thread in threads:
        examples = make_examples([thread], entities, kinds=settings.read_kinds, bystanders=True)
        chunk += (_without_guesses(e) if e.is_bystander and settings.prior else e for e in examples)
        if len(chunk) >= CHUNK_MENTIONS:
            yield _with_base_scores(chunk, base)
            chunk = []
    if chunk:
        yield _with_base_scores(chunk, base)
