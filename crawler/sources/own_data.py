"""Crawl files of one's own threads. A file holds all that is left of each."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from crawler.job import Job
from crawler.sources.own_threads import read_own_threads
from db.common.files import suffix_of
from db.common.spreadsheets import TABLE_SUFFIXES
from db.corpus.incoming import SourceThread
from db.corpus.site_matching import Download, Opening, choose_site

_LINE_SUFFIXES = (".jsonl", ".ndjson")


def _download(path: Path, threads: Sequence[SourceThread]) -> Download:
    titled = (thread for thread in threads if thread.title)
    openings = {thread.id: Opening(thread.title, thread.posts[0].text) for thread in titled}
    authors = (post.author for thread in threads for post in thread.posts)
    keys = {author.key for author in authors if author and author.key}
    return Download(str(path), threads[0].site, openings, keys)


class OwnData:
    name = "own"

    @classmethod
    def claims(cls, location: str) -> bool:
        path = Path(location)
        return path.is_file() and suffix_of(path) in (*TABLE_SUFFIXES, *_LINE_SUFFIXES)

    @classmethod
    def crawl(cls, locations: Sequence[str], job: Job) -> None:
        options = job.options
        for path in map(Path, locations):
            if threads := read_own_threads(path, options.table, job.skipped):
                download = _download(path, threads)
                site = choose_site(job.corpus, download, options.site, insist=options.refresh)
                placed = (replace(thread, site=site, is_whole=True) for thread in threads)
                job.store(thread for thread in placed if job.accepts(thread))
