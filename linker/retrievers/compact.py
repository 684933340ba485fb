"""Titles that a name abbreviates, or runs together as a hashtag does."""

from db.common.names import is_acronym, name_key
from db.common.records import Candidate
from linker.retrievers.base import ByName, guesses

MAX_FUZZY = 6
# A shorter word in lower case would be taken for the initials of something.
_MIN_RUN_TOGETHER = 7


class CompactForms(ByName):
    """Retrieves the titles that a name abbreviates, or runs together as a hashtag does."""

    def find(self, name: str) -> list[Candidate]:
        if is_acronym(name):
            word, via = name_key(name.removesuffix("s")), "acronym"
        else:
            word, via = name_key(name).replace(" ", "").lstrip("#"), "run together"
            if len(word) < _MIN_RUN_TOGETHER:
                return []
        return guesses((m.title for m in self.kb.search("compact", [word], MAX_FUZZY)), via)
