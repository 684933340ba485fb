"""Find out how another tool counted a text's characters, and give its offsets in code points."""

import re
from bisect import bisect
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from msgspec import UNSET, UnsetType

from db.common.records import Span

# The characters that count twice: none, those that take two units of UTF-16, and line ends as CRLF.
_NONE, _WIDE, _LINE_END = "(?!)", "[\U00010000-\U0010ffff]", "\n"
_INSIDE_A_WORD = re.compile(r"(?<=\w)\w")


class Mark(NamedTuple):
    """A mention with the offsets that the file has, and the words if the file quotes them."""

    start: int
    end: int
    quoted: str | None = None
    entity: str | UnsetType | None = UNSET


def _readings(text: str, marks: Sequence[Mark], *, utf_16: bool) -> Iterator[list[Span]]:
    """The likeliest comes first. Only quoted words can show that a BOM or CRLF was counted."""
    doubles, shifts = [_WIDE, _NONE] if utf_16 else [_NONE, _WIDE], [0]
    if all(mark.quoted for mark in marks):
        doubles, shifts = [*doubles, _LINE_END, f"{_LINE_END}|{_WIDE}"], [0, 1]
    for shift, double in product(shifts, doubles):
        ends = [each.end() + extra for extra, each in enumerate(re.finditer(double, text), 1)]
        spans = ((mark.start - shift, mark.end - shift) for mark in marks)
        yield [(start - bisect(ends, start), end - bisect(ends, end)) for start, end in spans]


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
