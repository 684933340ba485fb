"""What the retrievers over a knowledge base share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import lru_cache

from db.common.records import Candidate, Thread
from db.kb.store import KnowledgeBase


def guesses(titles: Iterable[str], via: str) -> list[Candidate]:
    """Make fuzzy candidates, the best first. They have no prior, so the prior never picks one."""
    ranked = enumerate(dict.fromkeys(titles), 1)
    return [Candidate(title, 0.0, via, scores={via: round(1 / rank, 3)}) for rank, title in ranked]


class ByName(ABC):
    """A retriever that reads nothing but the mention's words."""

    def __init__(self, kb: KnowledgeBase) -> None:
        self.kb = kb
        self.look_up = lru_cache(maxsize=2**13)(self.find)

    @abstractmethod
    def find(self, name: str) -> list[Candidate]: ...

    def is_needed(self, candidates: list[Candidate]) -> bool:
        return True

    def retrieve(self, thread: Thread) -> list[list[Candidate]]:
        pairs = zip(thread.names(), thread.mentions(), strict=True)
        return [
            self.look_up(" ".join(name.split())) if self.is_needed(mention.candidates) else []
            for name, (_, mention) in pairs
        ]
