"""What a crawl writes to the corpus, and asks of it."""

from collections import Counter
from collections.abc import Iterable, Sequence

from sqlalchemy import delete, select, update

from db.common.batches import batched
from db.corpus import histories
from db.corpus.database import Corpus
from db.corpus.incoming import Incoming, SourceThread, TopicQuestions, UserHistory, qualified
from db.corpus.ingest import store_threads
from db.corpus.tables import (
    PostRow,
    ThreadRow,
    TopicQuestionRow,
    TopicRow,
    UserQuestionRow,
    UserRow,
)

_OWNERS: dict[str, type[TopicRow | UserRow]] = {"topics": TopicRow, "users": UserRow}


def store_records(corpus: Corpus, batch: Sequence[Incoming], skipped: Counter[str]) -> Counter[str]:
    """Write records in one transaction, and return what was new."""
    with corpus.writing() as session:
        new = store_threads(session, [r for r in batch if isinstance(r, SourceThread)], skipped)
        if topics := [record for record in batch if isinstance(record, TopicQuestions)]:
            histories.store_topic_questions(session, topics)
        if users := [record for record in batch if isinstance(record, UserHistory)]:
            histories.store_user_histories(session, users)
    return new


def stored_activity(corpus: Corpus, site: str, thread_ids: Iterable[str]) -> dict[str, str | None]:
    found: dict[str, str | None] = {}
    query = select(ThreadRow.id, ThreadRow.activity)
    with corpus.reading() as session:
        for batch in batched(thread_ids):
            local = {qualified(site, thread_id): thread_id for thread_id in batch}
            rows = session.execute(query.where(ThreadRow.id.in_(local)))
            found |= {local[thread_id]: activity for thread_id, activity in rows}
    return found


def mark_deleted(corpus: Corpus, site: str, thread_ids: Iterable[str]) -> None:
    """Note that the source has deleted whole threads. Their labels stay, and their titles go."""
    with corpus.writing() as session:
        for ids in batched(qualified(site, each) for each in thread_ids):
            session.execute(update(PostRow).where(PostRow.thread_id.in_(ids)).values(deleted=True))
            session.execute(
                update(ThreadRow).where(ThreadRow.id.in_(ids)).values(title="", activity=None)
            )
            for listed in (TopicQuestionRow, UserQuestionRow):
                session.execute(delete(listed).where(listed.thread_id.in_(ids)))


def unlisted_names(corpus: Corpus, owners: str, site: str) -> list[str]:
    """List the site's `topics` or `users` for which it has not given any questions."""
    ids = corpus.ids(histories.unlisted(_OWNERS[owners], site))
    return [each.removeprefix(f"{site}/") for each in ids]


def expire_lists(corpus: Corpus, site: str) -> None:
    with corpus.writing() as session:
        for owner in _OWNERS.values():
            session.execute(update(owner).where(owner.site == site).values(listed=False))


def derive_missing_lists(corpus: Corpus, *, topic_cap: int, user_cap: int) -> None:
    # Every site, because a crawl that was killed may have stored threads and got no further.
    for site in corpus.ids(select(ThreadRow.site).where(ThreadRow.site != "").distinct()):
        with corpus.writing() as session:
            histories.derive_lists(session, site, topic_cap=topic_cap, user_cap=user_cap)
