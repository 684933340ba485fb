"""Find out how another tool counted a text's characters, and give its offsets in code points."""

import re
from bisect import bisect
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from msgspec import UNSET, UnsetType

from db.common.records import Span

# Each way of counting has the characters that it does not count once, and how much it adds for one.
_CODE_POINTS = "(?!)", 0
_UTF_16 = "[\U00010000-\U0010ffff]", 1
_COMPOSED = "[\u0300-\u036f]", -1
_WITH_CRLF = [("\n", 1), (f"\n|{_UTF_16[0]}", 1)]
_INSIDE_A_WORD = re.compile(r"(?<=\w)\w")


class Mark(NamedTuple):
    """A mention with the offsets that the file has, and the words if the file quotes them."""

    start: int
    end: int
    quoted: str | None = None
    entity: str | UnsetType | None = UNSET


def _readings(text: str, marks: Sequence[Mark], *, utf_16: bool) -> Iterator[list[Span]]:
    """The likeliest comes first. Only quoted words can show that a BOM or CRLF was counted."""
    ways = [_UTF_16, _CODE_POINTS, _COMPOSED] if utf_16 else [_CODE_POINTS, _UTF_16, _COMPOSED]
    is_quoted = all(mark.quoted for mark in marks)
    for bom, (odd, more) in product(range(1 + is_quoted), ways + _WITH_CRLF * is_quoted):
        ends = [each.end() + more * count for count, each in enumerate(re.finditer(odd, text), 1)]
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


def code_point_spans(text: str, marks: Sequence[Mark], *, utf_16: bool) -> list[Span]:
    """Take the way of counting that gives most spans their quoted words, or else whole words."""
    return max(
        _readings(text, marks, utf_16=utf_16),
        key=lambda spans: sum(_fit(text, *pair) for pair in zip(spans, marks, strict=True)),
    )
