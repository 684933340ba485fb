"""What a part of a longer name means: "Prius" in "used Prius"."""

from db.common.names import FUNCTION_WORDS, MAX_NAME_WORDS
from db.common.records import Candidate
from linker.retrievers.base import ByName, guesses
from linker.retrievers.names import KnownNames

MAX_FUZZY = 6
_FOR_EACH_PART = 2


class NameParts(ByName):
    """Retrieves what a part of a longer name means: "Prius" in "used Prius"."""

    def find(self, name: str) -> list[Candidate]:
        words, known = name.replace("-", " ").split(), KnownNames(self.kb)
        sizes = range(min(len(words) - 1, MAX_NAME_WORDS), 0, -1)
        parts = [" ".join(part) for size in sizes for part in (words[-size:], words[:size])]
        lists = (known.find(part) for part in parts if part.lower() not in FUNCTION_WORDS)
        titles = (
            candidate.entity for candidates in lists for candidate in candidates[:_FOR_EACH_PART]
        )
        return guesses(titles, "part")[:MAX_FUZZY]
