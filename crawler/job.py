"""One crawl: what it wants, what it has stored, and what it has skipped."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from sqlalchemy import select

from crawler.errors import LAYOUT_CHANGED, SHAPE_ERRORS, Skip
from crawler.options import CrawlOptions
from db.batches import batched
from db.corpus.histories import mark_unlisted, store_topic_questions, store_user_histories, unlisted
from db.corpus.incoming import Incoming, SourceThread, TopicQuestions, UserHistory, qualified
from db.corpus.ingest import store_threads
from db.corpus.models import ThreadRow, TopicRow, UserRow
from db.corpus.store import Corpus

T = TypeVar("T")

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

    def admit(self, objection: str | None) -> bool:
        """Count a thread as taken or as skipped, given the filters' objection to it."""
        if objection := objection or ("threads past the limit" if self.is_full else None):
            self.skipped[objection] += 1
        else:
            self.threads += 1
        return not objection

    def accepts(self, thread: SourceThread) -> bool:
        question = thread.posts[0]
        return self.admit(
            self.filters.objection(
                thread.id,
                tags=thread.topics,
                created_at=question.created_at,
                score=question.score,
                answers=len(thread.posts) - 1,
            )
        )

    def stored_activity(self, site: str, thread_ids: Iterable[str]) -> dict[str, str | None]:
        """Give the activity mark of those threads that need no fetching while it is the same."""
        local = {qualified(site, each): each for each in thread_ids}
        query = select(ThreadRow.id, ThreadRow.activity).where(ThreadRow.id.in_(local))
        with self.corpus.reading() as session:
            stored = {local[row.id]: row.activity for row in session.execute(query)}
        return {} if self.options.refresh else stored

    def unlisted_topics(self, site: str) -> list[str]:
        return self._unlisted(TopicRow, site) if self.options.topic_questions else []

    def unlisted_users(self, site: str) -> list[str]:
        return self._unlisted(UserRow, site) if self.options.user_questions else []

    def _unlisted(self, model: type[TopicRow | UserRow], site: str) -> list[str]:
        return [each.removeprefix(f"{site}/") for each in self.corpus.ids(unlisted(model, site))]

    def expire_lists(self, site: str) -> None:
        with self.corpus.writing() as session:
            mark_unlisted(session, site)

    def store(self, records: Iterable[Incoming]) -> None:
        """Write records in transactions of whole threads."""
        for batch in batched(records, _RECORDS_PER_COMMIT):
            self.sites.update(record.site for record in batch)
            with self.corpus.writing() as session:
                new: Counter[str] = Counter()
                if threads := _of_type(batch, SourceThread):
                    new = store_threads(session, threads, self.skipped)
                if topics := _of_type(batch, TopicQuestions):
                    store_topic_questions(session, topics)
                if users := _of_type(batch, UserHistory):
                    store_user_histories(session, users)
            self.new += new


def _of_type(records: Sequence[object], record_type: type[T]) -> list[T]:
    return [record for record in records if isinstance(record, record_type)]
