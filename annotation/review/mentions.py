"""List a corpus's mentions by name or by label, and make one decision for all of them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import NamedTuple, get_args

from annotation.outcomes import ListedMention
from db.common.errors import BadInputError
from db.common.names import name_key
from db.common.records import LabelSource, Span, overlaps
from db.corpus.export import exported_resolution
from db.corpus.relabelling import (
    store_relabelling,
    threads_with_entity,
    threads_with_name,
    threads_with_state,
)
from db.corpus.stored_threads import Label, StoredMention, StoredThread
from db.corpus.verdicts import Opinion, Resolution
from db.corpus.with_kb import Stores
from linker.retrievers.search import wikipedia_title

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
    kept = [v.mention.span for v in resolution.verdicts if v.opinion.state != "rejected"]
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
        ids += threads_with_entity(corpus, lambda label: stores.follow(label.pin) == wanted.entity)
    return sorted(set(ids))


def find_mentions(stores: Stores, wanted: Filter) -> Iterator[Found]:
    if wanted.entity and (kb := stores.kb):
        wanted = wanted._replace(entity=kb.title_at(wanted.entity) or kb.resolve(wanted.entity))
    for thread in chain.from_iterable(stores.corpus.threads(_thread_ids(stores, wanted))):
        yield from _in_thread(stores, thread, wanted)


def decision(stores: Stores, to: str | None, *, to_nil: bool, reject: bool) -> Label:
    if sum([to is not None, to_nil, reject]) != 1:
        raise BadInputError("Say what the mentions are to be: --to TITLE, --to-nil or --reject.")
    if to is None:
        return Label("adjudication", "nil" if to_nil else "rejected")
    if kb := stores.kb:
        article = wikipedia_title(to, kb)
        to = kb.title_at(to) or kb.resolve(article or to)
        if not (article or kb.entities([to])) or kb.is_disambiguation(to) or kb.is_retired(to):
            raise BadInputError(
                f"The knowledge base has no entity {to!r}. Find its title with `qbuild kb lookup`, "
                "give its address on Wikipedia, or add it with `qbuild kb import`."
            )
    return stores.pinned(Label("adjudication", "linked", to))


def to_change(stores: Stores, wanted: Filter, label: Label) -> list[Found]:
    """Leave out the mentions to which people have given that label already."""
    if not (wanted.name or wanted.entity):
        raise BadInputError("Say which mentions are meant, with --name TEXT or --entity TITLE.")

    def has_it(listed: ListedMention) -> bool:
        is_same = listed.state == label.state and {label.entity}.issuperset(listed.entities)
        return is_same and bool(listed.reviewers)

    taken: dict[str, list[Span]] = defaultdict(list)
    changing = []
    for found in find_mentions(stores, wanted):
        # Of two disputed boundaries, only one can be the mention.
        span, others = found.mention.span, taken[found.mention.revision_id]
        if label.state == "rejected" or not any(overlaps(span, other) for other in others):
            others.append(span)
            changing += [] if has_it(found.listed) else [found]
    return changing


def link_former_nils(stores: Stores, entities: Mapping[str, str]) -> int:
    """Link the reviewed NIL mentions whose keys are in `entities`. Return how many there were."""
    labels = [
        (mention.id, stores.pinned(Label("adjudication", "linked", entities[key])))
        for mention, listed in find_mentions(stores, Filter(nil=True))
        if listed.state == "nil" and listed.reviewers and (key := name_key(listed.text)) in entities
    ]
    store_relabelling(stores.corpus, labels)
    return len(labels)
