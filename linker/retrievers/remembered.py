"""The entities that people gave to this name, or to names like it."""

import math
from collections import Counter
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import TYPE_CHECKING

from db.common.records import Candidate, Thread, mentions_of
from db.kb.store import KnowledgeBase
from linker.abbreviations import spelled_out_names
from linker.inputs.likeness import LABELS, NIL_LABELS, REMEMBERED
from linker.memory import Memory, Threads
from linker.retrievers.near_names import Likeness, NearNames, best_by_title

if TYPE_CHECKING:
    from linker.networks.name_encoder import NameEncoder

_MAX_NEAR, _MIN_LIKENESS = 5, 0.5
# A name that is 0.1 less alike has a vote of 1/e.
_VOTE_DECAY = 10


class _Numbered:
    def __init__(self, names: list[str]) -> None:
        self.names = names

    def ids(self) -> list[int]:
        return list(range(len(self.names)))

    def texts(self, ids: Iterable[int]) -> dict[int, str]:
        return {number: self.names[number] for number in ids}


class Remembered:
    """Retrieves from the memory, and scores what others found. Near names need an `encoder`."""

    def __init__(
        self,
        memory: Memory,
        kb: KnowledgeBase | None,
        encoder: "NameEncoder | None",
        kinds: Collection[str],
    ) -> None:
        self._memory = memory.in_knowledge_base(kb) if kb else memory
        self._across_posts = "answers" in kinds
        self._names = self._memory.linked_names if encoder else []
        self._near = NearNames(_Numbered(self._names), encoder, None)
        self._likenesses = lru_cache(maxsize=2**12)(self._compare)

    def _compare(self, query: str) -> dict[int, Likeness]:
        return self._near.compare(query, self._near.nearest([query])[query]) if self._names else {}

    def _entities(self, name: str, hidden: Threads) -> Counter[str]:
        meanings = self._memory.meanings(name, hidden)
        return Counter({title: count for title, count in meanings.items() if title})

    def _offers(self, query: str, listed: list[str], hidden: Threads) -> list[Candidate]:
        labels, nil_labels = (
            self._entities(query, hidden),
            self._memory.meanings(query, hidden)[None],
        )
        likenesses = self._likenesses(query)
        entities = {number: self._entities(self._names[number], hidden) for number in likenesses}
        best, votes = best_by_title(likenesses, entities.__getitem__), dict[str, float]()
        for number, counts in entities.items():
            weight = math.exp(_VOTE_DECAY * (likenesses[number].blended - 1)) / max(
                1, counts.total()
            )
            for title, count in counts.items():
                votes[title] = votes.get(title, 0) + weight * count
        near = [title for title in best if best[title].blended >= _MIN_LIKENESS][:_MAX_NEAR]
        offered, offers = [title for title, _ in labels.most_common()] + near, []
        for title in dict.fromkeys(offered + listed):
            scores = {
                LABELS: labels[title],
                NIL_LABELS: nil_labels,
                "times linked": self._memory.times_linked(title, hidden),
                "votes": round(votes.get(title, 0), 5),
                **(best[title].scores(REMEMBERED) if title in best else {}),
            }
            offers.append(
                Candidate(title, 0.0, "memory" if title in offered else "", scores=scores)
            )
        return offers

    def retrieve(self, thread: Thread) -> list[list[Candidate]]:
        queries = spelled_out_names(thread, across_posts=self._across_posts)
        hidden = self._memory.hidden_from(thread)
        if self._names:
            self._near.nearest(queries)
        return [
            self._offers(query, [candidate.entity for candidate in mention.candidates], hidden)
            for query, mention in zip(queries, mentions_of([thread]), strict=True)
        ]
