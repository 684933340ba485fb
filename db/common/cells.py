"""Read one cell as exporters write it: a list, a number, an id, or a word for no value."""

import ast
import csv
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from decimal import Decimal

import regex

from db.common.errors import BadInputError
from db.common.files import parse_json

Cell = str | list[str | int | None]
"""Text, or a list in JSON Lines."""

_NULLS = frozenset(["NULL", "\\N", "#N/A", "<NA>"])
# Only in the spellings that programs write, since Nat, Nan and Na are people.
_NULL_WORDS = frozenset("null None none NONE NaN nan NaT NA N/A n/a - – —".split())

_QUOTED = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'""")
# As JSON, Python, NumPy and R print a list of strings.
_PRINTED_LIST = re.compile(rf"(?:c?\(|\[|\{{)\s*(?:(?:{_QUOTED.pattern})[\s,]*+)*+[)\]}}]")
# As PostgreSQL and Spark print one, with quotes only where needed.
_BARE_LIST = re.compile(r"\{[^{}\n]*\}|\[(?=.*,)[^\[\]\n]*\]")
_SEPARATOR = re.compile(r"[|;\n]")
# A comma between digits belongs to a name, as in "2,4-D".
_COMMA = re.compile(r"(?<!\d),|,(?!\d)|[，、]")

_GROUPED = re.compile(r"[1-9]\d{0,2}([,.' ’])(?:\d{2,3}\1)*\d{3}(?![\dkKM])")
_NUMBER = re.compile(r"(\d{1,20}(?:\.\d{1,20})?) ?([kKM]?)")
_MULTIPLES = {"": 1, "k": 10**3, "K": 10**3, "M": 10**6}
_AMOUNT = regex.compile(r"\p{Sc}?([\d.,]{1,30}(?:[eE][-+]?\d\d?)?)([kKM]?)[\p{Sc}%]?")
# A mark that cannot be one between thousands.
_DECIMAL_MARK = re.compile(r"[.,](?=(?:\d\d?|\d{4,})(?![\d.,]))|(?:(?<=\b0)|(?<=\d{4}))[.,]")
_ROUNDED_ID = re.compile(r"\d(?:[.,]\d+)?E\+\d\d")


def is_null(cell: object, *, may_be_a_name: bool = True) -> bool:
    """Databases' marks for no value count everywhere, but "NA" and "None" can be names."""
    if not isinstance(cell, str):
        return cell is None
    return not cell.strip() or cell in _NULLS or (not may_be_a_name and cell in _NULL_WORDS)


def _unquoted(item: str) -> str:
    return str(parse_json(item, "A list") if item.startswith('"') else ast.literal_eval(item))


def _items(cell: str) -> list[str] | None:
    """Return None where nothing but commas could make the cell a list."""
    with suppress(BadInputError, SyntaxError, ValueError, csv.Error):
        if _PRINTED_LIST.fullmatch(cell):
            return [_unquoted(item) for item in _QUOTED.findall(cell)]
        if _BARE_LIST.fullmatch(cell) and not _SEPARATOR.search(cell):
            return next(csv.reader([cell[1:-1]], skipinitialspace=True, escapechar="\\"))
    return _SEPARATOR.split(cell) if _SEPARATOR.search(cell) else None


def is_plain_list(cell: Cell) -> bool:
    """Tell whether a cell shows, by more than commas, where its items end."""
    return not isinstance(cell, str) or _items(cell) is not None


def split_at_commas(cell: str) -> list[str]:
    return _COMMA.split(cell)


def split_lists(cells: Sequence[Cell], *, commas: bool) -> list[str]:
    """Gather the items of some cells. With `commas`, those separate where nothing else does."""
    items: list[str] = []
    for cell in cells:
        if not isinstance(cell, str):
            items += [str(item) for item in cell if item is not None]
        elif (listed := _items(cell)) is not None:
            items += listed
        elif commas and re.fullmatch(r"<.*>", cell):
            items += cell[1:-1].split("><")
        else:
            items += split_at_commas(cell) if commas else [cell]
    return list(dict.fromkeys(" ".join(item.split()) for item in items if item.strip()))


def whole_number(cell: str | None, field: str, place: str) -> int | None:
    """Read 1,500, 1.500, 1 500, 1500.0 and 1.5k alike. A fraction is rounded down."""
    if cell is None:
        return None
    text = unicodedata.normalize("NFKC", cell).strip()
    sign = -1 if text.startswith(("-", "−", "(")) else 1
    text = text.lstrip("+-−(").removesuffix(")")
    if grouped := _GROUPED.match(text):
        text = grouped[0].replace(grouped[1], "") + text[grouped.end() :]
    if number := _NUMBER.fullmatch(text.replace(",", ".")):
        value = math.floor(sign * Decimal(number[1]) * _MULTIPLES[number[2]])
        if abs(value) < 2**62:
            return value
    raise BadInputError(
        f"{place}: the {field} {cell[:40]!r} is no number that qbuild can store. "
        "Write it in digits, as 1500, or leave it empty."
    )


def decimal_mark(cells: Iterable[str]) -> str | None:
    """Tell whether a column's points or commas are decimal. In 1.500 alone, neither is."""
    return next((match[0] for match in map(_DECIMAL_MARK.search, cells) if match), None)


def amount(cell: str, decimal: str | None) -> float | None:
    """Read a quantity such as 0.83, $1,200 or 1.5k. None if it is negative, or no number."""
    if not (match := _AMOUNT.fullmatch(re.sub(r"[\s'’]", "", unicodedata.normalize("NFKC", cell)))):
        return None
    decimal = decimal or decimal_mark([match[1]])
    digits = re.sub("[.,]", lambda mark: "." if mark[0] == decimal else "", match[1])
    with suppress(ValueError):
        return float(digits) * _MULTIPLES[match[2]]
    return None


def refuse_rounded_id(cell: str | None, field: str, place: str) -> None:
    """Different ids that a spreadsheet has rounded would be taken for one."""
    if cell and _ROUNDED_ID.fullmatch(cell):
        raise BadInputError(
            f"{place}: the {field} {cell} is a long number that a spreadsheet has rounded. "
            "Export the data again, and keep that column as text."
        )
