"""The entry that a label leaves in a model's memory."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from db.digests import thread_digests
from db.kb.references import EntityReference
from db.records import Mention, Post, Span, Thread
from db.text.characters import plain
from linker.text.words import spelled_out_names

Verdict = Literal["linked", "nil", "unlinked", "no mention", "part"]


class MemoryEntry(Struct, frozen=True, omit_defaults=True):
    """One label in a model's memory.

    `thread` and `contents` are its thread's two digests. `meant` is the name with its abbreviations
    spelled out. A "part" stood inside a longer mention. `reference` has the entity's source and id,
    which outlast its title.
    """

    thread: str
    contents: str
    name: str
    verdict: Verdict
    entity: str | None = None
    meant: str = ""
    reference: EntityReference | None = None


def spelling(text: str, span: Span) -> str:
    return " ".join(plain(text[span[0] : span[1]]).split())


def _verdict(mention: Mention) -> Verdict:
    if not mention.is_labelled:
        return "unlinked"
    return "linked" if mention.gold else "nil"


def unmarked(post: Post, span: Span) -> Verdict:
    is_part = any(mention.start <= span[0] and span[1] <= mention.end for mention in post.mentions)
    return "part" if is_part else "no mention"


def marked_entries(thread: Thread) -> Iterator[MemoryEntry]:
    """Make an entry for each mention and each rejected span of a thread."""
    digests, full_names = thread_digests(thread), spelled_out_names(thread, across_posts=True)
    for (post, mention), meant in zip(thread.mentions(), full_names, strict=True):
        name = spelling(post.text, mention.span)
        yield MemoryEntry(*digests, name, _verdict(mention), mention.gold, meant)
    for post in thread.posts:
        for span in (rejected.span for rejected in post.rejected or ()):
            yield MemoryEntry(*digests, spelling(post.text, span), unmarked(post, span))


def judged_spans(post: Post) -> set[Span]:
    rejected = {rejection.span for rejection in post.rejected or ()}
    return rejected | {mention.span for mention in (*post.mentions, *(post.neighbours or ()))}
