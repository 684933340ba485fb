"""Write crawled threads into the corpus. What is there already is not written again."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from db.corpus.database import digest, mention_row, now, upsert
from db.corpus.incoming import SourcePost, SourceThread, qualified
from db.corpus.tables import (
    Base,
    ForgottenRow,
    LabelRow,
    MentionRow,
    PostRow,
    RevisionRow,
    ThreadRow,
    ThreadTopicRow,
    TopicRow,
    UserRow,
)

# The tables in an order that satisfies their foreign keys, with the columns that may change.
_TABLES: dict[type[Base], Sequence[str]] = {
    ThreadRow: ("title", "created_at", "activity"),
    TopicRow: (),
    ThreadTopicRow: (),
    UserRow: ("name", "url"),
    PostRow: ("position", "user_id", "byline", "url", "license", "score", "revision_id", "deleted"),
    RevisionRow: (),
    MentionRow: (),
    LabelRow: (),
}


def forgotten_digests(session: Session) -> set[str]:
    return set(session.scalars(select(ForgottenRow.digest)))


def is_forgotten(forgotten: Collection[str], kind: str, full_id: str | None) -> bool:
    return bool(forgotten) and digest(kind, full_id) in forgotten


def revision_id(thread_id: str, post_id: str, text: str) -> str:
    return digest(thread_id, post_id, text)


def store_threads(
    session: Session, threads: Sequence[SourceThread], skipped: Counter[str]
) -> Counter[str]:
    """Store threads, count what is left out in `skipped`, and return what was new."""
    by_id = {qualified(thread.site, thread.id): thread for thread in threads}
    batch = _Batch(session, list(by_id), skipped)
    for thread_id, thread in by_id.items():
        batch.add_thread(thread_id, thread)
    session.execute(delete(ThreadTopicRow).where(ThreadTopicRow.thread_id.in_(by_id)))
    whole = [thread_id for thread_id, thread in by_id.items() if thread.is_whole]
    session.execute(update(PostRow).where(PostRow.thread_id.in_(whole)).values(deleted=True))
    for table, changeable in _TABLES.items():
        upsert(session, table, list(batch.rows[table].values()), update=changeable)
    return batch.new


class _Batch:
    def __init__(self, session: Session, thread_ids: list[str], skipped: Counter[str]) -> None:
        self.skipped = skipped
        self.new: Counter[str] = Counter()
        self.rows: dict[type[Base], dict[object, dict[str, Any]]] = {table: {} for table in _TABLES}
        self.forgotten = forgotten_digests(session)
        columns = select(RevisionRow.id, RevisionRow.thread_id, RevisionRow.post_id)
        stored = session.execute(columns.where(RevisionRow.thread_id.in_(thread_ids))).all()
        self.revisions = {row.id for row in stored}
        self.threads = {row.thread_id for row in stored}
        self.posts = {(row.thread_id, row.post_id) for row in stored}
        links = select(LabelRow.mention_id).join(MentionRow).join(RevisionRow)
        links = links.where(RevisionRow.thread_id.in_(thread_ids), LabelRow.source == "author-link")
        self.linked = set(session.scalars(links))
        self.time = now()

    def add_thread(self, thread_id: str, thread: SourceThread) -> None:
        site = thread.site
        kept = {at: post for at, post in enumerate(thread.posts) if self._may_keep(thread, post)}
        if not kept:
            return
        self.new["threads"] += thread_id not in self.threads
        self.rows[ThreadRow][thread_id] = {
            "id": thread_id,
            "site": site,
            "title": thread.title if 0 in kept else "",
            "created_at": thread.posts[0].created_at,
            "activity": thread.activity,
        }
        for position, name in enumerate(dict.fromkeys(thread.topics)):
            topic_id = qualified(site, name)
            self.rows[TopicRow][topic_id] = {"id": topic_id, "site": site, "name": name}
            link = {"thread_id": thread_id, "topic_id": topic_id, "position": position}
            self.rows[ThreadTopicRow][thread_id, topic_id] = link
        for position, post in kept.items():
            self._add_post(site, thread_id, position, post)

    def _may_keep(self, thread: SourceThread, post: SourcePost) -> bool:
        user_id = qualified(thread.site, post.author.key or "") if post.author else None
        if is_forgotten(self.forgotten, "user", user_id):
            self.skipped["posts by forgotten users"] += 1
            return False
        return True

    def _add_post(self, site: str, thread_id: str, position: int, post: SourcePost) -> None:
        post_id, author, user_id = qualified(site, post.id), post.author, None
        if author and author.id:
            user_id = qualified(site, author.id)
            user = {"id": user_id, "site": site, "name": author.name, "url": author.url}
            self.rows[UserRow][user_id] = user
        revision = revision_id(thread_id, post_id, post.text)
        self.rows[PostRow][thread_id, post_id] = {
            "thread_id": thread_id,
            "id": post_id,
            "kind": post.kind,
            "position": position,
            "user_id": user_id,
            "byline": author.name if author and not user_id else None,
            "url": post.url,
            "license": post.license,
            "created_at": post.created_at,
            "score": post.score,
            "revision_id": revision,
            "deleted": False,
        }
        if revision not in self.revisions:
            self.new["revisions" if (thread_id, post_id) in self.posts else "posts"] += 1
            self.rows[RevisionRow][revision] = {
                "id": revision,
                "thread_id": thread_id,
                "post_id": post_id,
                "text": post.text,
                "code": post.code,
                "stored_at": self.time,
            }
        self._add_links(revision, post)

    def _add_links(self, revision: str, post: SourcePost) -> None:
        self.skipped.update(post.skipped_links)
        for span, page in post.links:
            mention = mention_row(revision, span)
            if mention["id"] not in self.linked:
                self.new["author links"] += 1
                self.rows[MentionRow][mention["id"]] = mention
                self.rows[LabelRow][mention["id"]] = {
                    "mention_id": mention["id"],
                    "source": "author-link",
                    "state": "linked",
                    "entity": page.title,
                    "language": page.language,
                    "section": page.section,
                    "created_at": self.time,
                }
