"""What a linker answers, and the interface through which the other packages ask."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Protocol

from msgspec import Struct

from db.records import Entity, Thread


class RankedCandidate(Struct):
    """`shares` gives each feature's part of the score, in logits above the candidates' mean."""

    entity: str
    probability: float
    prior: float
    page_id: int | None = None
    wikidata: str | None = None
    shares: dict[str, float] = {}


class Link(Struct, kw_only=True):
    """One mention's result. `entity` is None where the linker abstains.

    The candidates' probabilities and `none_probability` add up to one. `auxiliary` holds the
    texts that were read, by kind.
    """

    id: str
    thread: str
    post: str
    start: int
    end: int
    text: str
    entity: str | None
    none_probability: float
    candidates: list[RankedCandidate]
    auxiliary: dict[str, list[str]] = {}

    @property
    def best(self) -> str | None:
        """The first candidate, whether or not the linker abstains."""
        return self.candidates[0].entity if self.candidates else None


class Ranker(Protocol):
    def rank(self, threads: Iterable[Thread], entities: Mapping[str, Entity]) -> Iterator[Link]:
        """Yield one link for every mention, in the threads' order."""
        ...
