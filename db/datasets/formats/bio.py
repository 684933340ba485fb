"""CoNLL's columns: a token on each line, with a tag such as B-PER."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from db.common.errors import BadInputError
from db.common.files import read_lines
from db.common.records import Mention
from db.datasets.formats.marking import name_of
from db.datasets.formats.reading import ReadJob

START = "-DOCSTART-"
_TAG = re.compile(r"O|[BIESLU](?:[-_].+)?", re.IGNORECASE)
_LINES_THAT_SHOW_THE_LAYOUT = 5000


def _rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Yield each line's number and cells. A blank line has none."""
    for number, line in enumerate(read_lines(path), 1):
        cells = line.rstrip().split("\t") if "\t" in line else re.findall(r"[^ \n]+", line)
        if not line.startswith("#") or (cells[0] != "#" or _TAG.fullmatch(cells[-1])):
            yield number, cells if line.strip() else []


def _columns(path: Path) -> tuple[int, int]:
    """Find the tokens, which may follow their numbers, and the first tags that are not chunks'."""
    head = (cells for _, cells in islice(_rows(path), _LINES_THAT_SHOW_THE_LAYOUT))
    rows = [cells for cells in head if cells[1:] and cells[0].upper() != START]
    columns = list(zip(*rows, strict=False))
    token = int(len(columns) > 2 and all(map(str.isdecimal, columns[0])))
    merits = {
        at: ("B-NP" not in column and "I-NP" not in column, len(set(column)) > 1)
        for at, column in enumerate(columns)
        if at > token and 2 * len(list(filter(_TAG.fullmatch, column))) > len(column)
    }
    return token, max(merits, key=merits.__getitem__, default=-1)


def _documents(path: Path) -> Iterator[tuple[str, list[Mention]]]:
    """Without -DOCSTART- lines, each sentence is a document."""
    token, tag = _columns(path)
    text, gap, open_type, has_starts = "", "", None, False
    mentions: list[Mention] = []
    for number, cells in _rows(path):
        is_start = bool(cells) and cells[0].upper().startswith(START)
        has_starts |= is_start
        if text and (is_start or not (cells or has_starts)):
            yield text, mentions
            text, mentions = "", []
        if is_start or not cells:
            gap, open_type = "\n" * bool(text), None
            continue
        if len(cells) <= max(tag, 1) or not _TAG.fullmatch(cells[tag].strip()):
            raise BadInputError(
                f"{path}, line {number}: expected a token, and a tag such as B-PER, I-PER or O in "
                "the same column as on the other lines. Mend the line."
            )
        start = len(text) + len(gap)
        text += gap + cells[token]
        place, kind = cells[tag].strip()[0].upper(), cells[tag].strip()[2:]
        if place in "IEL" and kind == open_type:
            mentions[-1].end = len(text)
        elif place != "O":
            mentions.append(Mention(start, len(text)))
        gap, open_type = " ", kind if place in "BI" else None
    if text:
        yield text, mentions


def read(path: Path, into: ReadJob) -> None:
    for number, (text, mentions) in enumerate(_documents(path), 1):
        name = f"{path.stem}-{number}-{name_of(text)}"
        thread = into.make_thread(name, text, mentions)
        thread.posts[0].complete = True
        into.add(thread)
