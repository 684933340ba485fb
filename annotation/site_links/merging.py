"""Lay what people decided about a thread over a model's links."""

from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

from msgspec import UNSET, Struct, UnsetType

from db.common.records import Entity, Mention, Post, Span, Thread, mention_id, overlaps
from db.corpus.reading import Caps, post_record, thread_record
from db.corpus.stored_threads import StoredThread
from db.corpus.with_kb import Stores
from linker.results import Link, RankedCandidate


class SiteLink(Struct, kw_only=True):
    """`url` is the post's address. `source` is `model`, or that of a label, which is certain."""

    id: str
    thread: str
    post: str
    url: str | None
    start: int
    end: int
    text: str
    entity: str | None
    entity_id: str | None
    wikidata: str | None
    probability: float
    source: str
    candidates: list[RankedCandidate] | UnsetType = UNSET
    auxiliary: dict[str, list[str]] | UnsetType = UNSET


class Decided(NamedTuple):
    """One post's labels, the stretches in which people left no doubt, and the doubts in those."""

    labels: list[Mention]
    settled: list[Span]
    doubts: list[Span]

    def allows(self, span: Span) -> bool:
        return span in self.doubts or not any(overlaps(span, other) for other in self.settled)


class Work(NamedTuple):
    """A thread as raw text, with what was decided in each post, and the labels' entities."""

    thread: Thread
    decided: list[Decided]
    entities: Mapping[str, Entity]


def work_on(stored: StoredThread, stores: Stores, caps: Caps) -> Work:
    """Labels stay with the text that they were made on, so an edited post has none."""
    resolver, decided = stores.resolver(stored), []
    for post in stored.posts:
        found = resolver.resolve(post.revision, ("review", "imported"))
        verdicts = [verdict for verdict in found.verdicts if verdict.opinion.state != "undecided"]
        labels = [
            Mention(*verdict.mention.span, verdict.opinion.entity, verdict.label.source)
            for verdict in verdicts
            if verdict.opinion.state != "rejected"
        ]
        doubts = [*found.undecided, *(mention for mention, _ in found.disputes)]
        doubts += [verdict.mention for verdict in found.verdicts if verdict not in verdicts]
        settled = [label.span for label in labels]
        settled += [span for _, span in resolver.readings[post.revision_id]]
        settled += [(0, len(post.revision.text))] if found.complete else []
        rejected = [v.mention.span for v in verdicts if v.opinion.state == "rejected"]
        decided.append(Decided(labels, settled + rejected, [mention.span for mention in doubts]))
    titles = sorted({label.gold for own in decided for label in own.labels if label.gold})
    known = stores.entities(titles) if titles else {}
    posts = [post_record(stored, post, post.revision, caps) for post in stored.posts]
    return Work(
        thread_record(stored, posts, caps), decided, {title: known[title] for title in titles}
    )


def _site_link(
    thread: Thread, post: Post, mention: Mention, entity: Entity | RankedCandidate | None
) -> SiteLink:
    return SiteLink(
        id=mention_id(thread, post, mention),
        thread=thread.id,
        post=post.id,
        url=post.url or None,
        start=mention.start,
        end=mention.end,
        text=post.text[mention.start : mention.end],
        entity=mention.gold,
        entity_id=entity.id if entity else None,
        wikidata=entity.wikidata if entity else None,
        probability=1.0,
        source=mention.source or "model",
    )


def _guess(thread: Thread, post: Post, link: Link, *, evidence: bool) -> SiteLink:
    best = link.candidates[0] if link.entity else None
    guess = _site_link(thread, post, Mention(link.start, link.end, link.entity), best)
    guess.probability = round(link.sureness, 4)
    if evidence:
        guess.candidates, guess.auxiliary = link.candidates, link.auxiliary
    return guess


def merged(
    work: Work, guesses: Mapping[str, Sequence[Link]], *, evidence: bool
) -> Iterator[SiteLink]:
    """`guesses` are the model's links, by post."""
    thread = work.thread
    for post, decided in zip(thread.posts, work.decided, strict=True):
        allowed = (
            link for link in guesses.get(post.id, ()) if decided.allows((link.start, link.end))
        )
        links = [_guess(thread, post, link, evidence=evidence) for link in allowed]
        for label in decided.labels:
            links.append(_site_link(thread, post, label, work.entities.get(label.gold or "")))
        yield from sorted(links, key=attrgetter("start"))
