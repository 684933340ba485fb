"""Read one's own threads: a post on each row of a table, in each JSON object, or in Markdown."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from crawler.errors import Skip
from crawler.markdown_text import markdown_to_text
from crawler.posts import known_author, make_post
from crawler.sources.own_dates import DateColumn
from db.common.cells import Cell, refuse_rounded_id, split_lists, whole_number
from db.common.columns import TableOptions, read_records
from db.common.digests import digest
from db.common.errors import BadInputError
from db.common.files import read_text, suffix_of, unpacked_name
from db.common.groups import Groups
from db.corpus.incoming import SourcePost, SourceThread, SourceUser
from db.datasets.inputs import MARKDOWN_SUFFIXES

_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}


class OwnPost(Struct):
    thread: str
    id: str | None = None
    kind: str | None = None
    title: str | None = None
    text: str | None = None
    html: str | None = None
    markdown: str | None = None
    author: str | None = None
    topics: list[Cell] = []
    url: str | None = None
    license: str | None = None
    date: str | None = None
    score: str | None = None


class _Placed(NamedTuple):
    place: str
    row: OwnPost


@dataclass
class _Rows:
    """One thread's rows. `name` is its id as the first of them spells it."""

    name: str
    place: str
    question: OwnPost | None = None
    answers: list[OwnPost] = field(default_factory=list)
    ids: set[str] = field(default_factory=set)

    def add(self, row: OwnPost, place: str) -> None:
        is_new_sheet = place.rpartition(",")[0] != self.place.rpartition(",")[0]
        implied = "answer" if self.question and not (is_new_sheet and row.title) else "question"
        kind = (row.kind or implied).strip().lower()
        if kind not in ("question", "answer"):
            raise BadInputError(f"{place}: the kind is {row.kind!r}. Write question or answer.")
        if (kind == "question" and self.question) or row.id in self.ids:
            raise BadInputError(
                f"{place}: thread {self.name} has this question or id already. Remove one."
            )
        if row.id:
            self.ids.add(row.id)
        if kind == "question":
            self.question = row
        else:
            self.answers.append(row)


def _thread_key(name: str) -> str:
    """A spreadsheet takes 7, 7.0 and a full-width ７ for one number, and so do its users."""
    return re.sub(r"^(\d+)\.0+$", r"\1", name.translate(_FULL_WIDTH).strip())


def _group(rows: Iterable[tuple[str, OwnPost]], dates: DateColumn) -> Groups[_Placed]:
    groups = Groups(_Placed)
    for place, row in rows:
        for column, cell in (("thread", row.thread), ("id", row.id), ("author", row.author)):
            refuse_rounded_id(cell, column, place)
        if row.score:
            row.score = str(whole_number(row.score, "score", place))
        if row.date:
            dates.add(row.date, place)
        groups.add(_thread_key(row.thread), _Placed(place, row))
    return groups


def _post(row: OwnPost, thread: _Rows, dates: DateColumn) -> SourcePost:
    title = (row.title or "") if row is thread.question else None
    if not (title or row.text or row.html or row.markdown):
        raise Skip("rows without text (is the column named `text`, `html` or `markdown`?)")
    # Without an id an answer is known by its content, so that rows may be reordered.
    content = digest(row.author, row.text, row.html or row.markdown)
    text = (row.text or "").replace("\r\n", "\n")
    return make_post(
        f"{thread.name}/{row.id or (content[:12] if title is None else 'question')}",
        title=title,
        html=row.html,
        text=markdown_to_text(row.markdown) if row.markdown else text,
        author=known_author(SourceUser(row.author, row.author) if row.author else None),
        url=row.url,
        license=row.license,
        created_at=dates.read(row.date) if row.date else None,
        score=int(row.score) if row.score else None,
    )


def _thread(
    placed: list[_Placed], site: str, dates: DateColumn, skipped: Counter[str]
) -> SourceThread:
    """The answers are kept even if the question has no text, as when it was only a picture."""
    rows = _Rows(placed[0].row.thread, placed[0].place)
    for place, row in placed:
        rows.add(row, place)
    if rows.question is None:
        raise BadInputError(f"{rows.place}: thread {rows.name} has no question. Add a row for it.")
    posts: dict[str, SourcePost] = {}
    for row in (rows.question, *rows.answers):
        try:
            post = _post(row, rows, dates)
            if posts.setdefault(post.id, post) is not post:
                raise Skip("rows that repeat an answer by the same author")
        except Skip as skip:
            skipped[str(skip)] += 1
    asked = next((post.text for post in posts.values() if post.kind == "question"), "")
    topics = split_lists(rows.question.topics, commas=True)
    return SourceThread(site, rows.name, asked.partition("\n")[0], list(posts.values()), topics)


def read_own_threads(
    path: Path, options: TableOptions, skipped: Counter[str]
) -> Groups[SourceThread]:
    """Check the whole file, and give each thread alone under its id.

    The site is the file's name, or the folder's for a Markdown file, which is one question.
    """
    site, dates, threads = unpacked_name(path).stem, DateColumn(), Groups(SourceThread)
    rows: Iterable[tuple[str, OwnPost]] = read_records(path, OwnPost, options)
    if suffix_of(path) in MARKDOWN_SUFFIXES:
        rows = [(str(path), OwnPost(site, markdown=read_text(path)))]
        site = path.resolve().parent.name
    for placed in _group(rows, dates).values():
        if (thread := _thread(placed, site.lower(), dates, skipped)).posts:
            threads.add(thread.id, thread)
    return threads
