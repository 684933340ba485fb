"""Leave out the candidates that are not worth encoding, which is most of the work of linking."""

from collections.abc import Sequence

from msgspec.structs import replace

from db.common.records import Candidate
from linker.inputs.examples import Example, Proposal

_FUZZY_RETRIEVERS = {"acronym", "part", "run together", "typo", "words"}
# A name without links keeps four fuzzy candidates of each kind; one with four links, none.
_MIN_FUZZY_SCORE = 0.25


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
