"""List a corpus's mentions by name or by label."""

from collections.abc import Iterator
from typing import NamedTuple, get_args

from annotation.outcomes import ListedMention
from db.common.names import name_key
from db.common.records import LabelSource, overlaps
from db.corpus.export import exported_resolution
from db.corpus.relabelling import threads_with_entity, threads_with_name, threads_with_state
from db.corpus.stored_threads import StoredMention, StoredThread
from db.corpus.verdicts import Opinion, Resolution
from db.corpus.with_kb import Stores

_CONTEXT_CHARACTERS = 40


class Filter(NamedTuple):
    """Mentions that are no mentions are found only if `rejected` ones are asked for."""

    name: str | None = None
    entity: str | None = None
    nil: bool = False
    rejected: bool = False

    def fits(self, words: str, opinions: list[Opinion]) -> bool:
        if self.name and name_key(words) != name_key(self.name):
            return False
        if self.entity or self.nil or self.rejected:
            wanted = [Opinion("linked", self.entity)] if self.entity else []
            wanted += [Opinion("nil")] * self.nil + [Opinion("rejected")] * self.rejected
            return any(opinion in wanted for opinion in opinions)
        return any(opinion.state != "rejected" for opinion in opinions)


class Found(NamedTuple):
    mention: StoredMention
    listed: ListedMention


class _Standing(NamedTuple):
    mention: StoredMention
    opinions: list[Opinion]
    source: str
    reviewers: list[str]


def _standings(resolution: Resolution) -> Iterator[_Standing]:
    """A rejected span inside another mention is only that one's former boundary."""
    kept = resolution.kept_spans()
    for mention, opinion, label, reviewers in resolution.verdicts:
        if opinion.state != "rejected" or not any(overlaps(mention.span, span) for span in kept):
            source = "relabelling" if label.relabelled_at else label.source
            yield _Standing(mention, [opinion], source, reviewers)
    for mention, opinions in resolution.disputes:
        yield _Standing(mention, list(opinions.values()), "review", list(opinions))
    for mention in resolution.undecided:
        yield _Standing(mention, [Opinion("undecided")], "review", [])


def _in_thread(stores: Stores, thread: StoredThread, wanted: Filter) -> Iterator[Found]:
    resolver = stores.resolver(thread)
    for post in thread.posts:
        resolution = exported_resolution(resolver, post, get_args(LabelSource))
        text = resolution.revision.text
        for mention, opinions, source, reviewers in _standings(resolution):
            start, end = mention.span
            if wanted.fits(text[start:end], opinions):
                listed = ListedMention(
                    thread=thread.id,
                    post=post.id,
                    start=start,
                    end=end,
                    before=text[max(0, start - _CONTEXT_CHARACTERS) : start],
                    text=text[start:end],
                    after=text[end : end + _CONTEXT_CHARACTERS],
                    state=opinions[0].state if len(set(opinions)) == 1 else "disputed",
                    entities=[opinion.entity for opinion in opinions if opinion.entity],
                    source=source,
                    reviewers=reviewers,
                )
                yield Found(mention, listed)


def _thread_ids(stores: Stores, wanted: Filter) -> list[str]:
    corpus = stores.corpus
    if wanted.name:
        return threads_with_name(corpus, wanted.name)
    if not any(wanted):
        return corpus.thread_ids()
    ids = threads_with_state(corpus, *["nil"] * wanted.nil, *["rejected"] * wanted.rejected)
    if wanted.entity:
        ids += threads_with_entity(corpus, lambda pin: stores.follow(pin) == wanted.entity)
    return sorted(set(ids))


def find_mentions(stores: Stores, wanted: Filter) -> Iterator[Found]:
    if wanted.entity and (kb := stores.kb):
        wanted = wanted._replace(entity=kb.title_at(wanted.entity) or kb.resolve(wanted.entity))
    for thread in stores.corpus.threads(_thread_ids(stores, wanted)):
        yield from _in_thread(stores, thread, wanted)
