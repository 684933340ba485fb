"""Entities whose title or aliases hold all the words of a name: "Camry" for Toyota Camry."""

import math

from db.common.names import content_words, fold_words, without_possessive, without_qualifier
from db.common.records import Candidate
from db.kb.store import Match
from linker.retrievers.base import ByName, guesses

MAX_GUESSES = 10
_SEARCHED = 40
_STEM_LETTERS = 4


def _match_score(match: Match, words: list[str]) -> float:
    """Prefer the well known, and a title that adds little to the name or merely qualifies it."""
    title = content_words(fold_words(without_qualifier(match.title)))
    stems = {word[:_STEM_LETTERS] for word in words}
    added = sum(word[:_STEM_LETTERS] not in stems for word in title)
    has_same_head = bool(title) and title[-1][:_STEM_LETTERS] in stems
    return math.log1p(match.fame) - 1.5 * added + 1.5 * has_same_head


class TitleWords(ByName):
    """Retrieves entities whose title or aliases hold all the name's words: "Camry"."""

    def find(self, name: str) -> list[Candidate]:
        words = content_words(fold_words(without_possessive(name)))
        scores: dict[str, float] = {}
        for column, penalty in (("title", 0.0), ("aliases", 1.0)):
            for match in self.kb.search(column, words, _SEARCHED):
                scores.setdefault(match.title, _match_score(match, words) - penalty)
        return guesses(sorted(scores, key=lambda title: -scores[title])[:MAX_GUESSES], "words")
