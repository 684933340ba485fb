"""Steps that improve any detector's spans."""

from functools import lru_cache

from db.common.characters import plain
from db.common.names import name_key
from db.common.records import overlaps
from db.kb.store import KnowledgeBase
from linker.abbreviations import uses
from linker.memory import Memory
from linker.spans import CERTAIN, ScoredSpan, longest_first, opens_sentence

# A name is settled where this share of its uses agree. It is then kept or dropped for certain.
_SETTLED_SHARE = 0.75
_LIKELY = 0.5


def with_abbreviations(text: str, spans: list[ScoredSpan]) -> list[ScoredSpan]:
    """Add the abbreviations that the text defines, with the scores of their full forms."""
    scores = {(start, end): score for start, end, score in spans}
    by_end = {end: score for _, end, score in sorted(spans, key=lambda span: span.score)}
    for span, (_, end) in uses(text):
        if end in by_end:
            scores[span] = max(scores.get(span, 0), by_end[end])
    return [ScoredSpan(*span, score) for span, score in scores.items()]


class NamesOnly:
    """Drops concepts. A name is capitalised, here or as the knowledge base mostly has it."""

    def __init__(self, kb: KnowledgeBase | None) -> None:
        self.kb = kb
        self._is_listed_as_name = lru_cache(maxsize=2**16)(self._look_up)

    def _look_up(self, key: str) -> bool | None:
        """A title has a capital in any case, so only links tell."""
        linked = [s for s in self.kb.senses([key])[key] if s.weight >= 1] if self.kb else []
        lower = sum(sense.weight for sense in linked if sense.name.islower())
        return 2 * lower < sum(sense.weight for sense in linked) if linked else None

    def _is_name(self, text: str, start: int, end: int) -> bool:
        name = plain(text[start:end])
        rest = name[1:] if opens_sentence(text, start) else name
        if rest != rest.lower() or name.lower() == name.upper() or any(map(str.isdigit, name)):
            return True
        is_listed = self._is_listed_as_name(name_key(name))
        return not name.islower() if is_listed is None else is_listed

    def __call__(self, text: str, spans: list[ScoredSpan]) -> list[ScoredSpan]:
        return [span for span in spans if self._is_name(text, span.start, span.end)]


class SettledNames:
    """Adds the names that people keep marking, and drops those that they keep passing over.

    `enough` labels make a name a mention. To drop one, it takes two.
    """

    def __init__(self, memory: Memory, enough: int) -> None:
        self.memory, self.enough = memory, enough

    def __call__(self, text: str, spans: list[ScoredSpan]) -> list[ScoredSpan]:
        scores = {(start, end): score for start, end, score in spans}
        settled = []
        for span in {*scores, *(run.span for run in self.memory.scan(text))}:
            mention, other = self.memory.uses_alone(text, span)
            if mention >= max(self.enough, _SETTLED_SHARE * (mention + other)):
                settled.append(span)
            elif other >= max(2, _SETTLED_SHARE * (mention + other)):
                scores.pop(span, None)
        for start, end in longest_first(settled):
            rivals = [span for span in scores if overlaps(span, (start, end))]
            # The name may be a part of a longer one here.
            if not any(b - a > end - start and scores[a, b] >= _LIKELY for a, b in rivals):
                scores |= {span: min(scores[span], _LIKELY) for span in rivals}
                scores[start, end] = CERTAIN
        return [ScoredSpan(*span, score) for span, score in sorted(scores.items())]
