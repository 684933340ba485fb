"""Turn incoming threads straight into dataset records, as a corpus would give them back."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime

from msgspec import UNSET

from db.common.groups import Groups
from db.common.records import Author, Post, Thread, Topic
from db.common.titles import mask_urls
from db.corpus.incoming import SourcePost, SourceThread, qualified
from db.corpus.reading import Caps

# Titles, newest first, under a topic's name or under an author and a kind of post.
_Lists = defaultdict[str | tuple[str, str], list[str]]


def _lists(threads: Groups[SourceThread], caps: Caps) -> _Lists:
    lists: _Lists = defaultdict(list)
    dates = {t.id: t.posts[0].created_at or datetime.min for [t] in threads.values()}
    for thread_id in sorted(sorted(dates), key=dates.__getitem__, reverse=True):
        [thread] = threads[thread_id]
        owners: dict[str | tuple[str, str], int] = dict.fromkeys(thread.topics, caps.topic)
        for post in thread.posts:
            if post.author and post.author.id:
                owners[post.author.id, post.kind] = caps.user
        for owner, cap in owners.items():
            if thread.title and len(lists[owner]) <= cap:
                lists[owner].append(thread.title)
    return lists


def thread_records(threads: Groups[SourceThread], caps: Caps) -> Iterator[Thread]:
    """Topics' questions and histories are derived from the threads, which are of one site."""
    lists = _lists(threads, caps)

    def titles(owner: str | tuple[str, str], thread: SourceThread, cap: int) -> list[str]:
        return [mask_urls(title) for title in lists[owner] if title != thread.title][:cap]

    def post_record(post: SourcePost, thread: SourceThread) -> Post:
        author = None
        if post.author and (user := post.author.id):
            asked = titles((user, "question"), thread, caps.user)
            answered = titles((user, "answer"), thread, caps.user)
            author = Author(qualified(thread.site, user), asked, answered)
        return Post(
            id=qualified(thread.site, post.id),
            kind=post.kind,
            text=mask_urls(post.text),
            author=author,
            url=post.url,
            license=post.license,
            code=post.code or UNSET,
        )

    for [thread] in map(threads.__getitem__, sorted(threads)):
        yield Thread(
            id=qualified(thread.site, thread.id),
            topics=[Topic(name, titles(name, thread, caps.topic)) for name in thread.topics],
            posts=[post_record(post, thread) for post in thread.posts],
        )
