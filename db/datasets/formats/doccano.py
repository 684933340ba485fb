"""doccano's JSON Lines, from projects of sequence labelling or relations."""

from pathlib import Path
from typing import Any

from msgspec import Struct

from db.common.files import read_jsonl
from db.datasets.formats.marking import marked_thread, name_of
from db.datasets.formats.offsets import Mark
from db.datasets.formats.reading import ReadJob


class _Span(Struct):
    start_offset: int
    end_offset: int


class _Example(Struct):
    """Each of doccano's versions and kinds of project has its own keys."""

    text: str | None = None
    data: str | None = None
    label: list[tuple[int, int, Any]] = []
    labels: list[tuple[int, int, Any]] = []
    entities: list[_Span | tuple[int, int, Any]] = []
    annotations: list[_Span] = []
    relations: list[Any] = []


def read(path: Path, into: ReadJob) -> None:
    for _, example in read_jsonl(path, _Example):
        text = example.text or example.data or ""
        marks = [
            Mark(span.start_offset, span.end_offset) if isinstance(span, _Span) else Mark(*span[:2])
            for span in (*example.label, *example.labels, *example.entities, *example.annotations)
        ]
        into.notes.left_out["relations, left out"] += len(example.relations)
        if not text or name_of(text) in into.parts:
            into.notes.left_out["documents with no text or with an earlier one's, left out"] += 1
            continue
        # An export holds the texts that nobody has looked at, too. Browsers count in UTF-16.
        is_complete = bool(marks)
        into.add(
            marked_thread(name_of(text), text, marks, into, is_complete=is_complete, utf_16=True)
        )
