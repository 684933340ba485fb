"""One crawl: what it wants, what it has stored, and what it has skipped."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from crawler.errors import LAYOUT_CHANGED, SHAPE_ERRORS, Skip
from crawler.options import CrawlOptions
from db.corpus.crawling import crawled
from db.corpus.crawling.incoming import Incoming, SourceThread
from db.corpus.database import Corpus
from db.io.batches import batched

# Each commit rewrites pages all over the indexes, so a large dump needs few of them.
_RECORDS_PER_COMMIT = 1000


class Job:
    def __init__(self, corpus: Corpus, options: CrawlOptions) -> None:
        self.corpus = corpus
        self.options = options
        self.filters = options.filters
        self.new: Counter[str] = Counter()
        self.skipped: Counter[str] = Counter()
        self.sites: set[str] = set()
        # Threads that passed the filters, whether new, changed or already up to date.
        self.threads = 0
        self.requests = 0

    @property
    def is_full(self) -> bool:
        return self.filters.limit is not None and self.threads >= self.filters.limit

    @contextmanager
    def skipping(self) -> Iterator[None]:
        """Count a bad page or row, and carry on after the block."""
        try:
            yield
        except Skip as skip:
            self.skipped[str(skip)] += 1
        except SHAPE_ERRORS:
            self.skipped[LAYOUT_CHANGED] += 1

    def admit(self, skip_reason: str | None) -> bool:
        """Count a thread as taken or as skipped, given the filters' objection to it."""
        if skip_reason := skip_reason or ("threads past the limit" if self.is_full else None):
            self.skipped[skip_reason] += 1
        else:
            self.threads += 1
        return not skip_reason

    def accepts(self, thread: SourceThread) -> bool:
        question = thread.posts[0]
        return self.admit(
            self.filters.skip_reason(
                thread.id,
                tags=thread.topics,
                created_at=question.created_at,
                score=question.score,
                answers=len(thread.posts) - 1,
            )
        )

    def stored_activity(self, site: str, thread_ids: Iterable[str]) -> dict[str, str | None]:
        """Give the activity mark of those threads that need no fetching while it is the same."""
        return (
            {} if self.options.refresh else crawled.stored_activity(self.corpus, site, thread_ids)
        )

    def mark_deleted(self, site: str, thread_ids: Iterable[str]) -> None:
        crawled.mark_deleted(self.corpus, site, thread_ids)

    def unlisted_topics(self, site: str) -> list[str]:
        is_wanted = self.options.topic_questions
        return crawled.unlisted_names(self.corpus, "topics", site) if is_wanted else []

    def unlisted_users(self, site: str) -> list[str]:
        is_wanted = self.options.user_questions
        return crawled.unlisted_names(self.corpus, "users", site) if is_wanted else []

    def expire_lists(self, site: str) -> None:
        crawled.expire_lists(self.corpus, site)

    def store(self, records: Iterable[Incoming]) -> None:
        """Write records in transactions of whole threads."""
        for batch in batched(records, _RECORDS_PER_COMMIT):
            self.sites.update(record.site for record in batch)
            self.new += crawled.store_records(self.corpus, batch, self.skipped)
