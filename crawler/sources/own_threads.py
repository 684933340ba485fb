"""Read one's own threads: a post on each row of a table, or on each line of JSON Lines."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from crawler.errors import Skip
from crawler.posts import make_post
from crawler.sources.own_dates import read_dates
from db.common.columns import TableOptions, read_records
from db.common.errors import BadInputError
from db.common.spreadsheets import split_list
from db.corpus.database import digest
from db.corpus.incoming import SourcePost, SourceThread, SourceUser

_Dates = dict[str, datetime]


class OwnPost(Struct):
    thread: str | int
    id: str | int | None = None
    kind: str | None = None
    title: str | None = None
    text: str | None = None
    html: str | None = None
    author: str | int | None = None
    topics: list[str] | str | None = None
    url: str | None = None
    license: str | None = None
    date: str | None = None
    score: Annotated[int, Meta(ge=-(2**62), le=2**62)] | None = None


@dataclass
class _Rows:
    place: str
    question: OwnPost | None = None
    answers: list[OwnPost] = field(default_factory=list)


def _group(path: Path, options: TableOptions) -> tuple[dict[str, _Rows], _Dates]:
    """Check the whole file before anything is stored. A thread's first row is its question."""
    threads: dict[str, _Rows] = {}
    ids, dates = set(), dict[str, str]()
    for place, row in read_records(path, OwnPost, options):
        rows = threads.setdefault(str(row.thread), _Rows(place))
        kind = (row.kind or ("answer" if rows.question else "question")).strip().lower()
        if kind not in ("question", "answer"):
            raise BadInputError(f"{place}: the kind is {row.kind!r}. Write question or answer.")
        if row.date:
            dates.setdefault(row.date, place)
        if (kind == "question" and rows.question) or (
            row.id is not None and (str(row.thread), str(row.id)) in ids
        ):
            raise BadInputError(
                f"{place}: thread {row.thread} has this question or id already. Remove one."
            )
        ids.add((str(row.thread), str(row.id)))
        if kind == "question":
            rows.question = row
        else:
            rows.answers.append(row)
    for name, rows in threads.items():
        if rows.question is None:
            raise BadInputError(f"{rows.place}: thread {name} has no question. Add a row for it.")
    return threads, read_dates(dates)


def _post(row: OwnPost, dates: _Dates, *, title: str | None = None) -> SourcePost:
    if not (title or row.text or row.html):
        raise Skip("rows without text (is the column named `text` or `html`?)")
    # Without an id an answer is known by its content, so that rows may be reordered.
    name = "question" if title is not None else digest(row.author, row.text, row.html)[:12]
    return make_post(
        f"{row.thread}/{name if row.id is None else row.id}",
        title=title,
        html=row.html,
        text=(row.text or "").replace("\r\n", "\n"),
        author=None if row.author in (None, "") else SourceUser(str(row.author), str(row.author)),
        url=row.url,
        license=row.license,
        created_at=dates.get(row.date or ""),
        score=row.score,
    )


def read_own_threads(
    path: Path, options: TableOptions, skipped: Counter[str]
) -> list[SourceThread]:
    """The threads' site is the file's name. Rows that are left out are counted in `skipped`."""
    site = Path(path.name.lower().removesuffix(".gz")).stem
    grouped, dates = _group(path, options)
    threads = []
    for name, rows in grouped.items():
        assert rows.question
        posts = []
        for row in (rows.question, *rows.answers):
            try:
                posts.append(
                    _post(row, dates, title=row.title or "" if row is rows.question else None)
                )
            except Skip as skip:
                skipped[str(skip)] += 1
        if posts and posts[0].kind == "question":
            topics = split_list(rows.question.topics or [], commas=True)
            threads.append(
                SourceThread(site, name, posts[0].text.partition("\n")[0], posts, topics)
            )
    return threads
