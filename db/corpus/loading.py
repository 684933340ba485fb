"""Load a batch of threads as records, with one query for each table."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, TypeVar

import msgspec
from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from db.common.records import Candidate
from db.corpus import stored_threads as stored
from db.corpus import tables
from db.corpus.incoming import Question
from db.corpus.layout import Layout
from db.corpus.tables import MentionRow, PostRow, RevisionRow, TaskRow, ThreadTopicRow

Record = TypeVar("Record")


def _columns(table: type[tables.Base], record: type[msgspec.Struct]) -> list[Any]:
    """The table's columns in the order of the record's fields, which list them first."""
    columns = table.__table__.columns
    return [columns[name] for name in record.__struct_fields__ if name in columns]


def _by_owner(
    session: Session, query: Select[*tuple[Any, ...]], record: Callable[..., Record]
) -> dict[Any, list[Record]]:
    """Group rows by their first column, and make a record of each one's other columns."""
    grouped = defaultdict(list)
    for owner, *fields in session.connection().execute(query):
        grouped[owner].append(record(*fields))
    return grouped


def _mentions(session: Session, ids: Sequence[str]) -> dict[str, list[stored.StoredMention]]:
    def load(owner: Any, *columns: Any) -> Select[*tuple[Any, ...]]:
        rows = select(owner, *columns).select_from(RevisionRow).join(MentionRow)
        return rows.where(RevisionRow.thread_id.in_(ids))

    label, offer = tables.LabelRow, tables.CandidatesRow
    query = load(label.mention_id, *_columns(label, stored.Label)).join(label)
    labels = _by_owner(session, query.where(~label.withdrawn).order_by(label.id), stored.Label)
    query = load(offer.mention_id, offer.source, offer.ranked).join(offer)
    offers = _by_owner(session, query, lambda source, ranked: (source, ranked))
    query = load(MentionRow.revision_id, *_columns(MentionRow, stored.StoredMention))
    query = query.order_by(MentionRow.start, MentionRow.end)
    mentions = _by_owner(session, query, stored.StoredMention)
    for mention in chain.from_iterable(mentions.values()):
        mention.labels = labels[mention.id]
        for source, ranked in offers[mention.id]:
            mention.candidates[source] = [Candidate(*fields) for fields in ranked]
    return mentions


def _users(session: Session, ids: Sequence[str]) -> dict[str | None, stored.User]:
    user, listed = tables.UserRow, tables.UserQuestionRow
    authors = select(PostRow.user_id).where(PostRow.thread_id.in_(ids))
    rows = session.execute(select(*_columns(user, stored.User)).where(user.id.in_(authors)))
    users: dict[str | None, stored.User] = {row.id: stored.User(*row) for row in rows}
    query = select(listed.user_id, listed.role, listed.thread_id, listed.title)
    query = query.where(listed.user_id.in_(authors)).order_by(listed.position)
    for user_id, role, *question in session.connection().execute(query):
        getattr(users[user_id], role).append(Question(*question))
    return users


def _posts(session: Session, ids: Sequence[str]) -> dict[str, list[stored.StoredPost]]:
    mentions, users, revisions = _mentions(session, ids), _users(session, ids), defaultdict(list)
    columns = _columns(RevisionRow, stored.Revision)
    query = select(RevisionRow.thread_id, RevisionRow.post_id, *columns)
    query = query.where(RevisionRow.thread_id.in_(ids)).order_by(RevisionRow.stored_at)
    for thread_id, post_id, *fields in session.connection().execute(query):
        revision = stored.Revision(*fields)
        revision.mentions = mentions[revision.id]
        revisions[thread_id, post_id].append(revision)
    query = select(PostRow.thread_id, *_columns(PostRow, stored.StoredPost))
    query = query.where(PostRow.thread_id.in_(ids), ~PostRow.deleted).order_by(
        PostRow.position, PostRow.id
    )
    posts = _by_owner(session, query, stored.StoredPost)
    for thread_id, thread_posts in posts.items():
        for post in thread_posts:
            post.user, post.revisions = users.get(post.user_id), revisions[thread_id, post.id]
    return posts


def _topics(session: Session, ids: Sequence[str]) -> dict[str, list[stored.StoredTopic]]:
    topic, listed = tables.TopicRow, tables.TopicQuestionRow
    tagged = select(ThreadTopicRow.topic_id).where(ThreadTopicRow.thread_id.in_(ids))
    query = select(listed.topic_id, listed.thread_id, listed.title).order_by(listed.position)
    questions = _by_owner(session, query.where(listed.topic_id.in_(tagged)), Question)
    query = select(ThreadTopicRow.thread_id, topic.id, topic.name).join(topic)
    query = query.where(ThreadTopicRow.thread_id.in_(ids)).order_by(ThreadTopicRow.position)
    return _by_owner(
        session, query, lambda key, name: stored.StoredTopic(key, name, questions[key])
    )


def load_tasks(session: Session, wanted: Any) -> list[stored.Task]:
    """Load the tasks that meet the condition `wanted`, with their reviews."""
    review = tables.ReviewRow
    query = select(review.task_key, *_columns(review, stored.Review)).join(TaskRow)
    reviews = _by_owner(session, query.where(wanted).order_by(review.id), stored.Review)
    query = select(*_columns(TaskRow, stored.Task)).where(wanted).order_by(TaskRow.queue_position)
    tasks = [stored.Task(*row) for row in session.execute(query)]
    for task in tasks:
        task.layout, task.reviews = msgspec.convert(task.layout, Layout), reviews[task.key]
    return tasks


def load_threads(session: Session, ids: Sequence[str]) -> list[stored.StoredThread]:
    """Load those of the threads that still have posts, in the order of `ids`."""
    query = select(*_columns(tables.ThreadRow, stored.StoredThread))
    rows = session.execute(query.where(tables.ThreadRow.id.in_(ids)))
    threads = {row.id: stored.StoredThread(*row) for row in rows}
    posts, topics = _posts(session, ids), _topics(session, ids)
    for thread in threads.values():
        thread.posts, thread.topics = posts[thread.id], topics[thread.id]
    for task in load_tasks(session, TaskRow.thread_id.in_(ids)):
        threads[task.thread_id].tasks.append(task)
    return [threads[thread_id] for thread_id in ids if posts[thread_id]]
