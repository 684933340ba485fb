"""Dates as spreadsheets write them. A whole column decides whether the day or month is first."""

import re
import unicodedata
from datetime import datetime, timedelta
from functools import lru_cache, partial

from dateutil import parser

from crawler.posts import parse_time
from db.common.errors import BadInputError

_DAY_AND_MONTH = re.compile(r"(?!\D*\d{4}).*?(?<![\d./:-])(\d\d?)([^\w:]{1,3})(\d\d?)[^\w:]{1,3}\d")
# Seconds since 1970, or their thousandths or millionths. 2021031415 is a date without separators.
_UNIX_SECONDS = re.compile(r"(9\d{8}|1\d{9})(?:\.\d+|\d{3}|\d{6})?")
_SPREADSHEET_DAYS = re.compile(r"[2-6]\d{4}(?:[.,]\d+)?")
# JavaScript ends a time with "GMT+0100 (Central European Time)", whose sign dateutil would turn.
_ZONE_NAME = re.compile(r"(?:GMT|UTC)(?=[+-])|\([^()]*\)$")
_EAST_ASIAN = str.maketrans("年月日", "// ")
# The parser fills in what a date lacks. Two different fillings show whether it had to.
_FILLINGS = (datetime(2000, 1, 1), datetime(2004, 3, 2))


class _PastYears(parser.parserinfo):
    def convertyear(self, year: int, century_specified: bool = False) -> int:
        """A post was written in the past, whichever century two digits leave open."""
        if year >= 100 or century_specified:
            return year
        return year + (2000 if year + 2000 <= datetime.now().year + 1 else 1900)


_PARSER = parser.parser(_PastYears())


def _day_and_month(text: str) -> re.Match[str] | None:
    """Find the two numbers of a date that neither names its month nor opens with its year."""
    text = unicodedata.normalize("NFKC", text)
    names_month = any(map(_PARSER.info.month, re.findall("[A-Za-z]{3,}", text)))
    return None if names_month else _DAY_AND_MONTH.match(text)


@lru_cache(maxsize=2**14)
def _read(text: str, *, day_first: bool) -> datetime | None:
    if seconds := _UNIX_SECONDS.fullmatch(text):
        return datetime(1970, 1, 1) + timedelta(seconds=int(seconds[1]))
    if _SPREADSHEET_DAYS.fullmatch(text):
        return datetime(1899, 12, 30) + timedelta(days=float(text.replace(",", ".")))
    if time := parse_time(text):
        return time
    # 030421 shows no order, and not even where its year is.
    if re.match(r"\d{6}\b", text):
        return None
    read = partial(
        _PARSER.parse,
        _ZONE_NAME.sub("", unicodedata.normalize("NFKC", text)).translate(_EAST_ASIAN),
        dayfirst=day_first and bool(_day_and_month(text)),
        tzinfos=lambda _name, offset: offset,
    )
    try:
        first, second = (read(default=filling) for filling in _FILLINGS)
        return parse_time(first) if first == second else None
    except (ValueError, ArithmeticError):
        return None


class DateColumn:
    """`add` every date before any is `read`. A column must show one order, and not both."""

    def __init__(self) -> None:
        # The first date, with its place, that has the day first (True), the month, or either.
        self._first: dict[bool | None, tuple[str, str]] = {}

    def add(self, text: str, place: str) -> None:
        if not _read(text.strip(), day_first=False):
            raise BadInputError(
                f"{place}: the date {text!r} is unreadable. Write it in ISO form: 2026-12-31."
            )
        if match := _day_and_month(text):
            first, second = int(match[1]), int(match[3])
            # Nobody who separates with points puts the month first.
            if max(first, second) > 12 or match[2].strip() == ".":
                self._first.setdefault(second <= 12, (text, place))
            elif first != second:
                self._first.setdefault(None, (text, place))

    def _is_day_first(self) -> bool:
        if True in self._first and False in self._first:
            text, place = self._first[False]
            raise BadInputError(
                f"{place}: the date {text!r} is unreadable beside {self._first[True][0]!r}, which "
                "has the day first. Write dates in ISO form, as 2026-12-31."
            )
        if list(self._first) == [None]:
            text, place = self._first[None]
            raise BadInputError(
                f"{place}: the date {text!r} may have the day or the month first. "
                "Write dates in ISO form, as 2026-12-31."
            )
        return True in self._first

    def read(self, text: str) -> datetime:
        time = _read(text.strip(), day_first=self._is_day_first())
        assert time
        return time
