"""Turn stored threads into dataset records."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec import UNSET

from db.common.records import Author, Post, Thread, Topic
from db.common.titles import mask_urls
from db.corpus.incoming import Question
from db.corpus.stored_threads import Revision, StoredPost, StoredThread


class Caps(NamedTuple):
    """How many questions stand under each topic, and in each half of a user's history."""

    topic: int = 10
    user: int = 10


def _titles(questions: Iterable[Question], thread: StoredThread, cap: int) -> list[str]:
    others = [q for q in questions if q.id != thread.id and q.title != thread.title]
    return [mask_urls(question.title) for question in others[:cap]]


def post_record(thread: StoredThread, post: StoredPost, revision: Revision, caps: Caps) -> Post:
    """Make the record of one text of a post, as yet without mentions."""
    author = None
    if user := post.user:
        asked, answered = (
            _titles(listed, thread, caps.user) for listed in (user.asked, user.answered)
        )
        author = Author(user.id, asked, answered)
    return Post(
        id=post.id,
        kind=post.kind,
        text=mask_urls(revision.text),
        author=author,
        url=post.url,
        license=post.license,
        code=[(start, end) for start, end in revision.code] or UNSET,
    )


def thread_record(thread: StoredThread, posts: Sequence[Post], caps: Caps) -> Thread:
    topics = [
        Topic(topic.name, _titles(topic.questions, thread, caps.topic)) for topic in thread.topics
    ]
    return Thread(
        id=thread.id,
        split=thread.split or UNSET,
        topics=topics,
        posts=list(posts),
        chosen=thread.chosen or UNSET,
        prelinked=thread.prelinked or UNSET,
    )


def current_record(thread: StoredThread, caps: Caps) -> Thread:
    """Make the record of a thread's texts as they are now, as yet without mentions."""
    posts = [post_record(thread, post, post.revision, caps) for post in thread.posts]
    return thread_record(thread, posts, caps)
