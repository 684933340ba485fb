"""Hand a network its examples, a few whole threads at a time, without the unlikely candidates."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from db.errors import BadInputError
from db.records import Candidate, Entity, Thread
from linker.ranking.examples import Example, Proposal, make_examples
from linker.settings import LinkerSettings

_FUZZY_RETRIEVERS = {"acronym", "part", "run together", "typo", "words"}
# A name without links keeps four fuzzy candidates of each kind; one with four links, none.
_MIN_FUZZY_SCORE = 0.25

CHUNK_MENTIONS = 256

BaseScorer = Callable[[Example], Sequence[float]]
"""Gives a score for each of `example.entities`, in their order. Higher is better."""


def _is_unlikely(candidate: Candidate, links: int) -> bool:
    """Tell whether a candidate has only a weak fuzzy match to speak for it."""
    scores = {source: score for source, score in candidate.scores.items() if score}
    is_fuzzy = not candidate.prior and {candidate.via, *scores} <= _FUZZY_RETRIEVERS
    return is_fuzzy and max(scores.values(), default=1) / (1 + links) < _MIN_FUZZY_SCORE


def _only(example: Example, places: Sequence[int]) -> Example:
    candidates, places = example.mention.candidates, places or range(min(1, len(example.entities)))
    example.mention = replace(example.mention, candidates=[candidates[at] for at in places])
    example.entities = [example.entities[at] for at in places]
    return example


def pruned(example: Example) -> Example:
    """Drop the candidates that are not worth encoding. A span that was given keeps them all."""
    numbered = list(enumerate(example.mention.candidates))
    if example.is_context_mention:
        return _only(example, [at for at, candidate in numbered if candidate.prior])
    if isinstance(example.mention, Proposal):
        links = sum(candidate.links for _, candidate in numbered)
        return _only(
            example, [at for at, candidate in numbered if not _is_unlikely(candidate, links)]
        )
    return example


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
