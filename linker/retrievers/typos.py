"""Names that are one slip away from a name that nothing else has found."""

from db.common.names import base_forms, name_key
from db.common.records import Candidate
from db.kb.near_misses import near_misses
from linker.retrievers.base import ByName, guesses

MAX_FUZZY = 5


class Typos(ByName):
    """Retrieves names that are one typo away, for a mention that has no candidate yet."""

    def is_needed(self, candidates: list[Candidate]) -> bool:
        return not candidates

    def find(self, name: str) -> list[Candidate]:
        # NB-4420 is another part than NB-4410, and no typo.
        if any(map(str.isdigit, name)):
            return []
        tries = (near_misses(self.kb, name_key(form)) for form in (name, *base_forms(name)))
        near = self.kb.senses(next(filter(None, tries), []))
        senses = [sense for alike in near.values() for sense in alike]
        senses.sort(key=lambda sense: (-sense.weight, sense.title))
        return guesses((sense.title for sense in senses), "typo")[:MAX_FUZZY]
