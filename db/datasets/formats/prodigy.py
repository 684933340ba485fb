"""Prodigy's JSON Lines, as `db-out` writes them. Several tasks may be about one text."""

from pathlib import Path

from msgspec import UNSET, Struct, field

from db.common.errors import BadInputError
from db.common.files import read_jsonl
from db.common.groups import Groups
from db.datasets.formats.marking import entity_of, marked_thread, name_of
from db.datasets.formats.offsets import Mark
from db.datasets.formats.reading import ReadJob

# These screens ask about the spans that they show, and about no others.
_BINARY_VIEWS = ("ner", "spans", "choice", "classification")


class _Span(Struct):
    start: int
    end: int
    text: str | None = None
    kb_id: str | int | None = None


class _Task(Struct):
    text: str
    spans: list[_Span] = []
    answer: str = "accept"
    accept: list[str | int] = []
    view: str | None = field(default=None, name="_view_id")

    @property
    def choices(self) -> list[str | int]:
        """Beside a screen for marking spans, a choice is about the whole text."""
        return self.accept if len(self.spans) == 1 and self.view != "blocks" else []

    @property
    def is_complete(self) -> bool:
        return self.view not in _BINARY_VIEWS and not self.choices


def _mark(span: _Span, task: _Task, into: ReadJob) -> Mark:
    reference = "|".join(map(str, task.choices)) or str(span.kb_id or "")
    entity = UNSET if reference == "NIL_ambiguous" else entity_of(reference, into)
    return Mark(span.start, span.end, span.text, entity)


def read(path: Path, into: ReadJob) -> None:
    texts = Groups(_Task)
    for place, task in read_jsonl(path, _Task):
        if (answer := task.answer.strip().lower()) == "accept":
            texts.add(name_of(task.text), task)
        elif answer in ("reject", "ignore"):
            into.notes.left_out["tasks that were rejected or ignored, left out"] += 1
        else:
            raise BadInputError(
                f"{place}: the answer is {answer!r}. Write accept, reject or ignore."
            )
    for name, tasks in texts.items():
        whole = [task for task in tasks if task.is_complete]
        into.notes.left_out["other labellings of a text, left out"] += len(whole[:-1])
        latest = [task for task in reversed(tasks) if not task.is_complete] + whole[-1:]
        marks = [_mark(span, task, into) for task in latest for span in task.spans]
        into.add(marked_thread(name, tasks[0].text, marks, into, is_complete=bool(whole)))
