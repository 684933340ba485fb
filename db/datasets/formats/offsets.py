"""Find out how another tool counted a text's characters, and give its offsets in code points."""

import re
from bisect import bisect
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import Literal, NamedTuple

import regex
from msgspec import UNSET, UnsetType

from db.common.records import Candidate, Mention, Span

# Each way of counting has the characters that it does not count once, and how much it adds for one.
_CODE_POINTS = "(?!)", 0
_UTF_16 = "[\U00010000-\U0010ffff]", 1
_COMPOSED = "[\u0300-\u036f]", -1
_WITH_CRLF = [("\n", 1), (f"\n|{_UTF_16[0]}", 1)]
# Unlike `re`, `regex` counts combining marks as parts of a word.
_INSIDE_A_WORD = regex.compile(r"(?<=\w)\w|[\p{M}\p{Emoji_Modifier}\u200d]|(?<=\u200d).")

Unit = Literal["code points", "UTF-16", "old graphemes", "graphemes"]
# Before Unicode 15.1, a cluster ended between the consonants of an Indic conjunct.
_CLUSTERS = {
    "old graphemes": regex.compile(r"\p{L}\p{M}*?\p{ccc=9}\u200d?(?=\p{L})|\X"),
    "graphemes": regex.compile(r"\X"),
}


class Mark(NamedTuple):
    """A mention with the offsets that the file has, and the words if the file quotes them."""

    start: int
    end: int
    quoted: str | None = None
    entity: str | UnsetType | None = UNSET
    candidates: tuple[str, ...] = ()

    def mention(self) -> Mention:
        candidates = [Candidate(title, 1 / len(self.candidates)) for title in self.candidates]
        return Mention(self.start, self.end, self.entity, candidates=candidates)


def _readings(text: str, marks: Sequence[Mark], unit: Unit) -> Iterator[list[Span]]:
    """The likeliest comes first. Only quoted words can show that a BOM or CRLF was counted."""
    if unit in _CLUSTERS:
        starts = dict(enumerate([*(c.start() for c in _CLUSTERS[unit].finditer(text)), len(text)]))
        yield [(starts.get(mark.start, -1), starts.get(mark.end, -1)) for mark in marks]
        return
    ways = [_UTF_16, _CODE_POINTS] if unit == "UTF-16" else [_CODE_POINTS, _UTF_16]
    ways.append(_COMPOSED)
    is_quoted = all(mark.quoted for mark in marks)
    for bom, (odd, more) in product(range(1 + is_quoted), ways + _WITH_CRLF * is_quoted):
        ends = [match.end() + more * count for count, match in enumerate(re.finditer(odd, text), 1)]
        places = (at - bom for mark in marks for at in (mark.start, mark.end))
        points = [at - more * bisect(ends, at) for at in places]
        yield list(zip(points[::2], points[1::2], strict=True))


def _fit(text: str, span: Span, mark: Mark) -> int:
    words = text[span[0] : span[1]]
    if not 0 <= span[0] < span[1] <= len(text):
        return -1
    if mark.quoted:
        return mark.quoted.split() == words.split()
    return (words == words.strip()) + sum(not _INSIDE_A_WORD.match(text, at) for at in span)


def _score(text: str, spans: Sequence[Span], marks: Sequence[Mark]) -> int:
    return sum(_fit(text, *pair) for pair in zip(spans, marks, strict=True))


def code_point_spans(text: str, marks: Sequence[Mark], unit: Unit) -> list[Span]:
    """Take the way of counting that gives most spans their quoted words, or else whole words."""
    return max(_readings(text, marks, unit), key=lambda spans: _score(text, spans, marks))


def browser_unit(documents: Iterable[tuple[str, Sequence[Mark]]]) -> Unit:
    """Tell whether a project counts UTF-16 units, as browsers do, or was set to count graphemes."""
    scores: dict[Unit, int] = {"UTF-16": 0, "old graphemes": 0, "graphemes": 0}
    for text, marks in documents:
        for unit in scores if marks and (not text.isascii() or "\r" in text) else ():
            scores[unit] += _score(text, code_point_spans(text, marks, unit), marks)
    return max(scores, key=scores.__getitem__)
