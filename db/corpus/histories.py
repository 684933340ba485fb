"""The questions listed under each topic, and those that each user asked and answered.

A list holds one question more than its cap, because a thread is left out of its own lists.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import Select, delete, func, insert, literal, select, update
from sqlalchemy.orm import InstrumentedAttribute, Session

from db.corpus.database import upsert
from db.corpus.forgotten import Forgotten
from db.corpus.incoming import Question, TopicQuestions, UserHistory, qualified
from db.corpus.tables import (
    PostRow,
    ThreadRow,
    ThreadTopicRow,
    TopicQuestionRow,
    TopicRow,
    UserQuestionRow,
    UserRow,
)


def _rows(site: str, questions: Iterable[Question], forgotten: Forgotten) -> list[dict[str, Any]]:
    by_id = {question.id: question for question in questions}
    return [
        {
            "position": position,
            "thread_id": qualified(site, question.id),
            "title": question.title.replace("\0", ""),
            "asker": question.asker and qualified(site, question.asker),
        }
        for position, question in enumerate(by_id.values())
        if not forgotten.has_question(site, question.id)
        and not forgotten.has_user(site, question.asker)
    ]


def _mark_listed(
    session: Session, row_type: type[TopicRow | UserRow], ids: Iterable[str]
) -> list[str]:
    """Mark those of `ids` that a stored thread uses, and return them."""
    marking = (
        update(row_type).where(row_type.id.in_(ids)).values(listed=True).returning(row_type.id)
    )
    return list(session.scalars(marking))


def store_topic_questions(session: Session, lists: Sequence[TopicQuestions]) -> None:
    by_id = {qualified(each.site, each.topic): each for each in lists}
    known, forgotten = _mark_listed(session, TopicRow, by_id), Forgotten(session)
    session.execute(delete(TopicQuestionRow).where(TopicQuestionRow.topic_id.in_(known)))
    rows = [
        {"topic_id": topic_id, **row}
        for topic_id in known
        for row in _rows(by_id[topic_id].site, by_id[topic_id].questions, forgotten)
    ]
    upsert(session, TopicQuestionRow, rows)


def store_user_histories(session: Session, histories: Sequence[UserHistory]) -> None:
    by_id = {qualified(each.site, each.user): each for each in histories}
    known, forgotten = _mark_listed(session, UserRow, by_id), Forgotten(session)
    session.execute(delete(UserQuestionRow).where(UserQuestionRow.user_id.in_(known)))
    rows = [
        {"user_id": user_id, "role": role, **row}
        for user_id in known
        for role, questions in (
            ("asked", by_id[user_id].asked),
            ("answered", by_id[user_id].answered),
        )
        for row in _rows(by_id[user_id].site, questions, forgotten)
    ]
    upsert(session, UserQuestionRow, rows)


def unlisted(row_type: type[TopicRow | UserRow], site: str) -> Select[Any]:
    """Select the ids of the topics or users whose questions the site has not given."""
    return select(row_type.id).where(row_type.site == site, ~row_type.listed)


def _newest(owner: InstrumentedAttribute[Any], pairs: Select[Any, str], cap: int) -> Select[Any]:
    """From (owner, thread id) pairs, select each owner's newest threads with their positions."""
    distinct = pairs.distinct().subquery()
    owner_id, thread_id = distinct.c[owner.key], distinct.c.thread_id
    newest_first = (ThreadRow.created_at.desc().nulls_last(), ThreadRow.id)
    position = func.row_number().over(partition_by=owner_id, order_by=newest_first)
    ranked = select(owner_id, position.label("position"), thread_id, ThreadRow.title)
    titled = ranked.join(ThreadRow, ThreadRow.id == thread_id).where(ThreadRow.title != "")
    rows = titled.subquery()
    return select(rows).where(rows.c.position <= cap + 1)


def derive_lists(session: Session, site: str, *, topic_cap: int, user_cap: int) -> None:
    """Where the site gave no list, make one from the threads in the corpus."""
    topics, users = unlisted(TopicRow, site), unlisted(UserRow, site)
    columns = ["position", "thread_id", "title"]
    session.execute(delete(TopicQuestionRow).where(TopicQuestionRow.topic_id.in_(topics)))
    tagged = select(ThreadTopicRow.topic_id, ThreadTopicRow.thread_id)
    rows = _newest(
        ThreadTopicRow.topic_id, tagged.where(ThreadTopicRow.topic_id.in_(topics)), topic_cap
    )
    session.execute(insert(TopicQuestionRow).from_select(["topic_id", *columns], rows))

    session.execute(delete(UserQuestionRow).where(UserQuestionRow.user_id.in_(users)))
    for role, kind in (("asked", "question"), ("answered", "answer")):
        written = select(PostRow.user_id, PostRow.thread_id)
        written = written.where(PostRow.user_id.in_(users), PostRow.kind == kind, ~PostRow.deleted)
        rows = _newest(PostRow.user_id, written, user_cap).add_columns(literal(role))
        session.execute(insert(UserQuestionRow).from_select(["user_id", *columns, "role"], rows))
