"""Read what the last whole-corpus `link` found as mentions of the corpus.

They stay in its file. The corpus gains a mention only when a person gives it a label.
"""

from collections.abc import Callable, Collection
from datetime import UTC, datetime
from itertools import groupby
from operator import attrgetter
from pathlib import Path

from db.corpus.database import Corpus, mention_row
from db.corpus.labels.prelinks import last_prelinked_at
from db.corpus.labels.verdicts import Opinion
from db.corpus.state import LAST_LINKS
from db.corpus.stored_threads import Label, Revision, StoredMention, StoredPost, StoredThread
from db.corpus.stores import Stores
from db.records import DRAFT_SOURCES, as_utc, overlaps
from linker.link_files import SiteLink, read_links

# The `method` of a label that was read from the file.
LINK_METHOD = "link"


def last_links(corpus: Corpus) -> Path | None:
    """The file that `link` last wrote for the whole corpus, if it is still there."""
    path = LAST_LINKS.read(corpus)
    return Path(path) if path and Path(path).is_file() else None


def post_of(link: SiteLink, thread: StoredThread) -> StoredPost | None:
    """Find a link's post, unless it has been edited or deleted since."""
    posts = (post for post in thread.posts if post.id == link.post)
    return next((p for p in posts if p.revision.text[link.start : link.end] == link.text), None)


def opinion_of(link: SiteLink, stores: Stores) -> Opinion:
    """Give a link's entity the title that it has today."""
    if link.entity is None:
        return Opinion("nil")
    by_id = stores.kb.title_for_id(link.entity_id) if stores.kb and link.entity_id else None
    return Opinion("linked", by_id or stores.current_title(link.entity))


class LastLinks:
    """The model's links in the threads with these ids, and in those with a link that `fits`."""

    def __init__(
        self, stores: Stores, thread_ids: Collection[str], fits: Callable[[str, Opinion], bool]
    ) -> None:
        self.by_thread: dict[str, list[tuple[SiteLink, Opinion]]] = {}
        if not (path := last_links(stores.corpus)):
            return
        linked_at = as_utc(datetime.fromtimestamp(path.stat().st_mtime, UTC))
        self._is_newer = linked_at > (last_prelinked_at(stores.corpus) or datetime.min)
        for thread_id, rows in groupby(read_links(path), attrgetter("thread")):
            links = [(link, opinion_of(link, stores)) for link in rows if link.source == "model"]
            if thread_id in thread_ids or any(fits(link.text, opinion) for link, opinion in links):
                self.by_thread[thread_id] = links

    def add_to(self, thread: StoredThread) -> StoredThread:
        """Give a loaded thread its links as pre-links. Where both have a span, the newer wins."""
        for link, opinion in self.by_thread.get(thread.id, ()):
            if post := post_of(link, thread):
                self._add(post.revision, link, Label("prefill", *opinion, method=LINK_METHOD))
        return thread

    def _add(self, revision: Revision, link: SiteLink, label: Label) -> None:
        span = link.start, link.end
        rivals = [mention for mention in revision.mentions if overlaps(mention.span, span)]
        drafts = (old for rival in rivals for old in rival.labels if old.source in DRAFT_SOURCES)
        if not self._is_newer and any(draft.state != "hint" for draft in drafts):
            return
        for rival in rivals:
            rival.labels = [old for old in rival.labels if old.source not in DRAFT_SOURCES]
        if not (mention := next((rival for rival in rivals if rival.span == span), None)):
            revision.mentions.append(mention := StoredMention(**mention_row(revision.id, span)))
        mention.labels.append(label)
