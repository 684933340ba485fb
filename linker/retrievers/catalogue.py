"""Own entities with a name or description like the mention: "could not sleep" for Insomnia."""

from collections.abc import Collection
from functools import lru_cache

from db.common.records import MAX_CANDIDATES, Candidate, Thread, mentions_of
from db.kb.own_names import OwnNames
from db.kb.store import KnowledgeBase
from linker.abbreviations import spelled_out_names
from linker.retrievers.near_names import Likeness, NearNames, best_by_title

MIN_LETTERS, MIN_LIKENESS = 0.25, 0.1
# Beside Wikipedia, a catalogue would otherwise offer something for every name.
MIN_LIKENESS_BESIDE_WIKIPEDIA = 0.6


class Catalogue:
    """Retrieves a catalogue's entries by similar names, and scores those that others found."""

    def __init__(self, kb: KnowledgeBase, near: NearNames, kinds: Collection[str]) -> None:
        self._names, self._near = OwnNames(kb), near
        self._across_posts = "answers" in kinds
        floor = MIN_LIKENESS if near.encoder else MIN_LETTERS
        self._floor = floor if kb.is_catalogue else MIN_LIKENESS_BESIDE_WIKIPEDIA
        self._offers = lru_cache(maxsize=2**12)(self._find)

    def _find(self, query: str, listed: frozenset[str]) -> list[Candidate]:
        ids = {*self._near.nearest([query])[query], *self._names.ids_of(listed)}
        best = best_by_title(self._near.compare(query, ids), self._names.titles(ids).__getitem__)
        near = [title for title in best if best[title].blended >= self._floor][:MAX_CANDIDATES]
        return [
            Candidate(title, 0.0, _via(likeness) if title in near else "", scores=likeness.scores())
            for title, likeness in best.items()
            if title in near or title in listed
        ]

    def retrieve(self, thread: Thread) -> list[list[Candidate]]:
        queries = spelled_out_names(thread, across_posts=self._across_posts)
        self._near.nearest(queries)
        return [
            self._offers(query, frozenset(candidate.entity for candidate in mention.candidates))
            for query, mention in zip(queries, mentions_of([thread]), strict=True)
        ]


def _via(likeness: Likeness) -> str:
    return "letters" if likeness.letters >= (likeness.meaning or 0) else "meaning"
