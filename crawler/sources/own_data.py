"""One's own threads: a post on each row of a table, or on each line of JSON Lines."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from crawler.errors import Skip
from crawler.job import Job
from crawler.posts import make_post
from crawler.sources.own_dates import read_dates
from db.common.columns import TableOptions, read_records
from db.common.errors import BadInputError
from db.common.files import suffix_of
from db.common.spreadsheets import TABLE_SUFFIXES, split_list
from db.corpus.database import digest
from db.corpus.incoming import SourcePost, SourceThread, SourceUser

logger = logging.getLogger(__name__)

_LINE_SUFFIXES = (".jsonl", ".ndjson")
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


def _title(rows: _Rows) -> str:
    with suppress(Skip):
        assert rows.question
        return _post(rows.question, {}, title=rows.question.title or "").text.partition("\n")[0]
    return ""


def _site_of(path: Path, titles: dict[str, str], job: Job) -> str:
    """The file's name. Corpora that know the file by the part before its first point keep that."""
    name = Path(path.name.lower().removesuffix(".gz")).stem
    short = name.partition(".")[0] or "own"
    if short == name or job.stored_titles(name, titles):
        return name
    same = [title == titles[thread] for thread, title in job.stored_titles(short, titles).items()]
    return short if 2 * sum(same) > len(same) else name


class OwnData:
    name = "own"

    @classmethod
    def claims(cls, location: str) -> bool:
        path = Path(location)
        return path.is_file() and suffix_of(path) in (*TABLE_SUFFIXES, *_LINE_SUFFIXES)

    @classmethod
    def crawl(cls, locations: Sequence[str], job: Job) -> None:
        questions: dict[tuple[str, str], tuple[Path, str]] = {}
        for path in map(Path, locations):
            threads, dates = _group(path, job.options.table)
            titles = {name: _title(rows) for name, rows in threads.items()}
            site = job.options.site or _site_of(path, titles, job)
            for name, title in titles.items():
                earlier, known = questions.setdefault((site, name), (path, title))
                if known != title:
                    raise BadInputError(
                        f"{earlier} and {path} have different threads with the same id, {name}, "
                        "and would be merged. Crawl each file by itself, with its own --site."
                    )
            stored = job.stored_titles(site, titles)
            if changed := [
                name for name, title in stored.items() if title and title != titles[name]
            ]:
                logger.warning(
                    "%d threads of %s, such as %s, have the same id as a stored thread of another "
                    "title, and count as its edit. If they are other threads, use a new --site.",
                    *(len(changed), path, changed[0]),
                )
            job.store(cls._threads(threads, dates, site, job))

    @staticmethod
    def _threads(
        threads: dict[str, _Rows], dates: _Dates, site: str, job: Job
    ) -> Iterator[SourceThread]:
        for name, rows in threads.items():
            assert rows.question
            with job.skipping():
                posts = [_post(rows.question, dates, title=rows.question.title or "")]
                for row in rows.answers:
                    with job.skipping():
                        posts.append(_post(row, dates))
                topics = split_list(rows.question.topics or [], commas=True)
                thread = SourceThread(site, name, posts[0].text.partition("\n")[0], posts, topics)
                if job.accepts(thread):
                    yield thread
