"""Crawl files of one's own threads, each as a site of its own."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from crawler.job import Job
from crawler.sources.own_threads import read_own_threads
from db.common.errors import BadInputError
from db.common.files import suffix_of
from db.common.spreadsheets import TABLE_SUFFIXES

logger = logging.getLogger(__name__)

_LINE_SUFFIXES = (".jsonl", ".ndjson")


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
            threads = read_own_threads(path, job.options.table, job.skipped)
            titles = {thread.id: thread.title for thread in threads}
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
            job.store(filter(job.accepts, (replace(thread, site=site) for thread in threads)))
