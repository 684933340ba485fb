"""Read and write tables as spreadsheets save them."""

import csv
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice, product, zip_longest
from pathlib import Path

from db.common.errors import BadInputError
from db.common.files import read_lines, replacing, suffix_of

logger = logging.getLogger(__name__)

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")
MAX_CELL_CHARACTERS = 2**20
_HEADER_WITHIN_LINES = 20
_DELIMITERS = ",;\t|"
_FORMULA = re.compile(r"['\s]*[=+@-]")
# The apostrophe that keeps a spreadsheet from running a cell, unless it opens a quotation.
_GUARD = re.compile(r"^'(?: (?=['\s]*[=+@-])|(?=\s*[=+@-])(?![^']*'(?!\w)))")

_Rows = Iterator[tuple[str, list[str]]]
_HeaderScore = Callable[[Sequence[str]], int]


def column_name(heading: str) -> str:
    return "_".join(heading.lower().replace("-", " ").split())


def _text_rows(path: Path, score: _HeaderScore, encoding: str | None) -> _Rows:
    """Yield the rows from the header on. Titles and notes may stand above it."""
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    lines = read_lines(path, encoding)
    head = list(islice(lines, _HEADER_WITHIN_LINES))
    scores = {
        (at, delimiter): score([cell.strip().strip('"') for cell in line.split(delimiter)])
        for (at, line), delimiter in product(enumerate(head), _DELIMITERS)
    }
    if not any(scores.values()):
        return
    skipped, delimiter = max(scores, key=scores.__getitem__)
    reader = csv.reader(
        chain(head[skipped:], lines), delimiter=delimiter, strict=True, skipinitialspace=True
    )
    start = skipped + 1
    try:
        for cells in reader:
            place = f"{path}, line {skipped + reader.line_num}"
            if delimiter == "\t":
                _refuse_swallowed_rows(place, cells)
            yield place, cells
            start = skipped + reader.line_num + 1
    except csv.Error as error:
        advice = f"{error}. Look for an unclosed quote"
        if "field limit" in str(error):
            advice = f"a cell is longer than the limit of {MAX_CELL_CHARACTERS:,} characters. "
            is_one_line = start == skipped + reader.line_num
            advice += (
                "Shorten it" if is_one_line else "Shorten it, or close the quote that opens it"
            )
        raise BadInputError(f"{path}, line {start}: {advice}.") from None


def _refuse_swallowed_rows(place: str, cells: list[str]) -> None:
    """Tab-separated files are often written without quoting, and then a quote is just text."""
    lines = "\t".join(cells).split("\n")
    if len(lines) > 1 and all(line.count("\t") == len(cells) - 1 > 0 for line in lines):
        raise BadInputError(
            f"{place}: a quote that opens a cell {len(lines) - 1} lines above runs on to here, "
            "over what look like whole rows. Remove it, or save the table as CSV."
        )


def _workbook_rows(path: Path, score: _HeaderScore) -> _Rows:
    """Yield the rows from the best header on, and those of every sheet with the same header."""
    from db.common.workbooks import open_sheets

    with open_sheets(path) as sheets:
        headers = {}
        for title, rows in sheets.items():
            head = list(islice(rows, _HEADER_WITHIN_LINES))
            scores = [score(cells) for _, cells in head]
            if any(scores):
                at = scores.index(max(scores))
                headers[title], sheets[title] = head[at][1], chain(head[at:], rows)
        best = max(headers.values(), key=score, default=[])
        for title, header in headers.items():
            if list(map(column_name, header)) == list(map(column_name, best)):
                yield from sheets[title]
            else:
                logger.warning(
                    "%s: the sheet %r has other columns, and is not read. If it is wanted, save "
                    "it as a file of its own.",
                    path,
                    title,
                )


def read_table(
    path: Path, *, key: str, score: _HeaderScore, encoding: str | None = None
) -> Iterator[tuple[str, list[tuple[str, str]]]]:
    """Yield each row's place, and its cells after their headings, which may repeat.

    The header is the first row with the highest `score`, which is 0 for a row that lacks `key`.
    """
    is_workbook = suffix_of(path) == ".xlsx"
    rows = _workbook_rows(path, score) if is_workbook else _text_rows(path, score, encoding)
    if not (columns := [heading.strip() for heading in next(rows, ("", []))[1]]):
        raise BadInputError(
            f"{path} has no header row with the column {key} in its first {_HEADER_WITHIN_LINES} "
            f"lines. Add one, or name the column that holds it: --column HEADING={key}."
        )
    names = list(map(column_name, columns))
    for place, cells in rows:
        if not is_workbook and any(cell.strip() for cell in cells[len(columns) :]):
            raise BadInputError(
                f"{place}: more cells than the header has. Put quotes round text that holds the "
                "separator."
            )
        row = [
            (heading or f"column {at}", _GUARD.sub("", cell.strip()))
            for at, (heading, cell) in enumerate(zip_longest(columns, cells, fillvalue=""), 1)
            if heading or cell
        ]
        if any(cell for _, cell in row) and list(map(column_name, cells)) != names:
            yield place, row


def _as_text(cell: str | float | None) -> str | float | None:
    """Keep a spreadsheet from running a cell as a formula. `read_table` undoes it."""
    if not (isinstance(cell, str) and _FORMULA.match(cell)):
        return cell
    return f"' {cell}" if "'" in cell else f"'{cell}"


def write_table(
    path: Path, columns: Sequence[str], rows: Iterable[Sequence[str | float | None]]
) -> None:
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows(chain([columns], (map(_as_text, row) for row in rows)))
