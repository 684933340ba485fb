"""Turn stored threads into dataset records."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec import UNSET

from db.corpus.models import PostRow, ThreadRow, TopicQuestionRow, UserQuestionRow
from db.records import Author, Mention, Post, Thread, Topic
from db.wikipedia import mask_urls


class Caps(NamedTuple):
    """How many questions stand under each topic, and in each half of a user's history."""

    topic: int = 10
    user: int = 10


def _titles(
    questions: Iterable[TopicQuestionRow | UserQuestionRow], thread: ThreadRow, cap: int
) -> list[str]:
    others = [q for q in questions if q.thread_id != thread.id and q.title != thread.title]
    return [mask_urls(question.title) for question in others[:cap]]


def post_record(
    thread: ThreadRow, post: PostRow, text: str, mentions: list[Mention], caps: Caps
) -> Post:
    """The thread must have been loaded with its auxiliary data."""
    author = None
    if user := post.user:
        asked, answered = (
            _titles((q for q in user.questions if q.role == role), thread, caps.user)
            for role in ("asked", "answered")
        )
        author = Author(user.id, asked, answered)
    return Post(
        id=post.id,
        kind=post.kind,
        text=mask_urls(text),
        author=author,
        mentions=mentions,
        url=post.url,
        license=post.license,
    )


def thread_record(thread: ThreadRow, posts: Sequence[Post], caps: Caps) -> Thread:
    topics = [
        Topic(each.name, _titles(each.questions, thread, caps.topic)) for each in thread.topics
    ]
    return Thread(
        id=thread.id,
        split=thread.split or UNSET,
        topics=topics,
        posts=list(posts),
        chosen=thread.chosen or UNSET,
        prelinked=thread.prelinked or UNSET,
    )
