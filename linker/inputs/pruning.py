"""Leave out the candidates that are not worth encoding, which is most of the work of linking."""

from collections.abc import Sequence

from msgspec.structs import replace

from db.common.records import Candidate
from linker.inputs.examples import Example, Proposal

_GUESSES_FROM_THE_NAME = {"acronym", "part", "run together", "typo", "words"}
# A name without links keeps four guesses of each kind, and one with four links none.
_MIN_PROMISE = 0.25


def _is_hopeless(candidate: Candidate, links: int) -> bool:
    """Whatever has a prior, or anything but its name to speak for it, has a chance."""
    scores = {source: score for source, score in candidate.scores.items() if score}
    is_guess = not candidate.prior and {candidate.via, *scores} <= _GUESSES_FROM_THE_NAME
    return is_guess and max(scores.values(), default=1) / (1 + links) < _MIN_PROMISE


def _only(example: Example, places: Sequence[int]) -> Example:
    candidates, places = example.mention.candidates, places or range(min(1, len(example.entities)))
    example.mention = replace(example.mention, candidates=[candidates[at] for at in places])
    example.entities = [example.entities[at] for at in places]
    return example


def pruned(example: Example) -> Example:
    """A neighbour speaks only through its priors. A span that was given keeps every candidate."""
    numbered = list(enumerate(example.mention.candidates))
    if example.is_bystander:
        return _only(example, [at for at, candidate in numbered if candidate.prior])
    if isinstance(example.mention, Proposal):
        links = sum(candidate.links for _, candidate in numbered)
        return _only(example, [at for at, found in numbered if not _is_hopeless(found, links)])
    return example
