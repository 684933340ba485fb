"""Read one's own threads: a post on each row of a table, or on each line of JSON Lines."""

import re
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from msgspec import Struct

from crawler.errors import Skip
from crawler.posts import known_author, make_post
from crawler.sources.own_dates import read_dates
from db.common.cells import Cell, refuse_rounded_id, split_lists, whole_number
from db.common.columns import TableOptions, read_records
from db.common.errors import BadInputError
from db.corpus.database import digest
from db.corpus.incoming import SourcePost, SourceThread, SourceUser

_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}

_Dates = dict[str, datetime]


class OwnPost(Struct):
    thread: str
    id: str | None = None
    kind: str | None = None
    title: str | None = None
    text: str | None = None
    html: str | None = None
    author: str | None = None
    topics: list[Cell] = []
    url: str | None = None
    license: str | None = None
    date: str | None = None
    score: str | None = None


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


def _group(path: Path, options: TableOptions) -> tuple[list[_Rows], _Dates]:
    """Check the whole file before anything is stored. A thread's first row is its question."""
    threads: dict[str, _Rows] = {}
    dates: dict[str, str] = {}
    for place, row in read_records(path, OwnPost, options):
        for column, cell in (("thread", row.thread), ("id", row.id), ("author", row.author)):
            refuse_rounded_id(cell, column, place)
        if row.score:
            row.score = str(whole_number(row.score, "score", place))
        if row.date:
            dates.setdefault(row.date, place)
        threads.setdefault(_thread_key(row.thread), _Rows(row.thread, place)).add(row, place)
    return list(threads.values()), read_dates(dates)


def _post(row: OwnPost, thread: _Rows, dates: _Dates) -> SourcePost:
    title = (row.title or "") if row is thread.question else None
    if not (title or row.text or row.html):
        raise Skip("rows without text (is the column named `text` or `html`?)")
    # Without an id an answer is known by its content, so that rows may be reordered.
    name = "question" if title is not None else digest(row.author, row.text, row.html)[:12]
    return make_post(
        f"{thread.name}/{row.id or name}",
        title=title,
        html=row.html,
        text=(row.text or "").replace("\r\n", "\n"),
        author=known_author(SourceUser(row.author, row.author) if row.author else None),
        url=row.url,
        license=row.license,
        created_at=dates.get(row.date or ""),
        score=int(row.score) if row.score else None,
    )


def _thread(rows: _Rows, site: str, dates: _Dates, skipped: Counter[str]) -> SourceThread:
    """The answers are kept even if the question has no text, as when it was only a picture."""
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
) -> list[SourceThread]:
    """The threads' site is the file's name. Rows that are left out are counted in `skipped`."""
    site = Path(path.name.lower().removesuffix(".gz")).stem
    grouped, dates = _group(path, options)
    threads = (_thread(rows, site, dates, skipped) for rows in grouped)
    return [thread for thread in threads if thread.posts]
