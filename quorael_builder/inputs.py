"""Choose the reader for a file that is to be linked."""

import logging
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

from db.common.columns import TableOptions
from db.common.errors import BadInputError
from db.common.files import require_file, suffix_of
from db.common.records import Thread
from db.datasets.inputs import OWN_SUFFIXES, is_crawled, read_thread_file
from quorael_builder.api.corpus import crawl
from quorael_builder.extras import needs
from quorael_builder.settings import CrawlSettings, Settings
from quorael_builder.workspace import Workspace, caps_of, opened

logger = logging.getLogger(__name__)


def _report(path: Path, skipped: Mapping[str, int]) -> None:
    for reason, count in skipped.items():
        logger.warning("%s: left out %d: %s.", path, count, reason)


@needs("crawl")
def _source_threads(path: Path, workspace: Workspace, table: TableOptions) -> Iterator[Thread]:
    """Own threads need no corpus, which saves the time to make one."""
    from crawler.sources.data_explorer import is_query_result
    from crawler.sources.own_threads import read_own_threads
    from crawler.sources.reddit import RedditDump
    from db.corpus.unstored import thread_records

    is_own = path.is_file() and suffix_of(path) in OWN_SUFFIXES
    if not is_own or RedditDump.claims(str(path)) or is_query_result(path, table):
        return _crawled_threads(path, workspace, table)
    skipped: Counter[str] = Counter()
    threads = read_own_threads(path, table, skipped)
    _report(path, skipped)
    if not threads:
        raise BadInputError(f"{path} holds no thread with text. docs/formats.md has the columns.")
    return thread_records(threads, caps_of(workspace))


def _crawled_threads(path: Path, workspace: Workspace, table: TableOptions) -> Iterator[Thread]:
    """A dump can be larger than memory, so it passes through a scratch corpus."""
    from db.corpus.reading import current_record

    with tempfile.TemporaryDirectory() as folder:
        scratch, caps = Workspace(folder), caps_of(workspace)
        scratch.settings = Settings(
            crawl=CrawlSettings(topic_questions=caps.topic, user_questions=caps.user)
        )
        _report(path, crawl(scratch, path, columns=table.columns, encoding=table.encoding).skipped)
        with opened(scratch) as stores:
            for thread in stores.corpus.threads(stores.corpus.thread_ids()):
                yield current_record(thread, caps)


def read_input(
    path: Path, workspace: Workspace, table: TableOptions
) -> Iterator[tuple[str, Thread]]:
    """Yield each thread after its place."""
    if not path.is_dir():
        require_file(path)
    if path.is_dir() or is_crawled(path, table.encoding):
        yield from ((str(path), thread) for thread in _source_threads(path, workspace, table))
    else:
        yield from read_thread_file(path)
