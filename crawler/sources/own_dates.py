"""Dates as spreadsheets write them. A whole column decides whether the day or month is first."""

import re
from collections.abc import Mapping
from datetime import datetime

from dateutil import parser

from crawler.posts import parse_time
from db.common.errors import BadInputError

_DAY_AND_MONTH = re.compile(r"(?<![\d./:-])(\d\d?)([./-]) ?(\d\d?)\2 ?\d")
# The parser fills in what a date lacks. Two different fillings show whether it had to.
_FILLINGS = (datetime(2000, 1, 1), datetime(2004, 3, 2))


def _read(text: str, *, day_first: bool) -> datetime | None:
    try:
        first, second = (parser.parse(text, default=day, dayfirst=day_first) for day in _FILLINGS)
    except (ValueError, OverflowError):
        return None
    return parse_time(first) if first == second else None


def _is_day_first(places: Mapping[str, str]) -> bool:
    """Refuse a column that shows neither order, or both."""
    proofs: dict[bool, str] = {}
    doubtful = None
    for text in places:
        if match := _DAY_AND_MONTH.search(text):
            first, second = int(match[1]), int(match[3])
            # Nobody who separates with points puts the month first.
            if max(first, second) > 12 or match[2] == ".":
                proofs.setdefault(second <= 12, text)
            elif first != second:
                doubtful = doubtful or text
    if len(proofs) > 1:
        raise BadInputError(
            f"{places[proofs[False]]}: the date {proofs[False]!r} is unreadable beside "
            f"{proofs[True]!r}, which has the day first. Write dates in ISO form, as 2026-12-31."
        )
    if doubtful and not proofs:
        raise BadInputError(
            f"{places[doubtful]}: the date {doubtful!r} may have the day or the month first. "
            "Write dates in ISO form, as 2026-12-31."
        )
    return True in proofs


def read_dates(places: Mapping[str, str]) -> dict[str, datetime]:
    """Read dates, given each one's first place."""
    day_first, dates = _is_day_first(places), {}
    for text, place in places.items():
        is_numeric = bool(_DAY_AND_MONTH.search(text))
        if not (time := parse_time(text) or _read(text, day_first=day_first and is_numeric)):
            raise BadInputError(
                f"{place}: the date {text!r} is unreadable. Write it in ISO form: 2026-12-31."
            )
        dates[text] = time
    return dates
