"""PubTator: a title, an abstract, and then a mention on each line."""

import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from db.common.errors import BadInputError
from db.common.files import placed_lines
from db.datasets.formats.marking import entity_of, marked_thread
from db.datasets.formats.offsets import Mark
from db.datasets.formats.reading import ReadJob

_LINE = re.compile(
    r"(?P<id>[^|\t]+)(?:\|(?P<part>[ta])\|(?P<text>.*)"
    r"|\t(?P<start>\d{1,12})\t(?P<end>\d{1,12})\t(?P<words>[^\t\n]+)(?:\t[^\t]*\t(?P<entity>\S*))?"
    r"|\t[^\d\t][^\t]*\t)",
    re.IGNORECASE,
)


def _lines(path: Path) -> Iterator[re.Match[str]]:
    for place, line in placed_lines(path):
        if not (match := _LINE.match(line)):
            raise BadInputError(
                f"{place}: expected ID|t|TITLE, ID|a|ABSTRACT, or an id, two offsets, the words, "
                "a type and an entity between tabs. Mend the line."
            )
        yield match


def read(path: Path, into: ReadJob) -> None:
    for name, lines in groupby(_lines(path), lambda line: line["id"]):
        parts, marks = {}, []
        for line in lines:
            if line["part"]:
                parts[line["part"].lower()] = line["text"]
            elif line["words"]:
                entity = entity_of(line["entity"] or "", into)
                marks.append(Mark(int(line["start"]), int(line["end"]), line["words"], entity))
            else:
                into.notes.left_out["relations, left out"] += 1
        if not parts:
            raise BadInputError(f"{path}: some mentions of {name} follow no text. Move them to it.")
        if name in into.parts:
            into.notes.left_out["documents that come a second time, left out"] += 1
            continue
        # The offsets count one character between the two.
        text = f"{parts.get('t', '')}\n{parts.get('a', '')}".rstrip()
        into.add(marked_thread(name, text, marks, into, is_complete=bool(marks)))
