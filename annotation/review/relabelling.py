"""Make one decision for many mentions."""

from collections import defaultdict
from collections.abc import Mapping

from annotation.outcomes import ListedMention, Relabelled
from annotation.review.mentions import Filter, Match, Standing, find_mentions
from db.common.errors import BadInputError
from db.common.names import name_key
from db.common.records import Span, overlaps
from db.corpus.relabelling import last_relabelling, store_relabelling, withdraw_relabelling
from db.corpus.stored_threads import Label
from db.corpus.verdicts import LEAD
from db.corpus.with_kb import Stores
from linker.retrievers.search import wikipedia_title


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
                "give its URL on Wikipedia, or add it with `qbuild kb import`."
            )
    return stores.pinned(Label("adjudication", "linked", to))


def to_change(stores: Stores, wanted: Filter, label: Label) -> list[Match]:
    """Leave out the mentions to which people have given that label already."""
    if not (wanted.name or wanted.entity):
        raise BadInputError("Say which mentions are meant, with --name TEXT or --entity TITLE.")

    def has_it(listed: ListedMention) -> bool:
        is_same = listed.state == label.state and {label.entity}.issuperset(listed.entities)
        return is_same and bool(listed.reviewers)

    taken: dict[str, list[Span]] = defaultdict(list)
    changing = []
    for match in find_mentions(stores, wanted):
        # Of two disputed boundaries, only one can be the mention.
        span, others = match.mention.span, taken[match.mention.revision_id]
        if label.state == "rejected" or not any(overlaps(span, other) for other in others):
            others.append(span)
            changing += [] if has_it(match.listed) else [match]
    return changing


def undo_relabelling(stores: Stores, *, is_meant: bool) -> Relabelled:
    """Tell what the latest relabelling that stands did. If it `is_meant`, take that back."""
    method, thread_ids = last_relabelling(stores.corpus)
    undone = Relabelled(0, is_meant)
    for thread in stores.corpus.threads(thread_ids):
        resolver = stores.resolver(thread)
        for post, revision in [(p, text) for p in thread.posts for text in p.revisions]:
            for mention in revision.mentions:
                for label in (label for label in mention.labels if label.method == method):
                    standing = Standing(mention, [resolver.opinion(label)], "relabelling", [LEAD])
                    undone.mentions.append(standing.listed(thread, post, revision.text))
                    undone.count, undone.made_at = undone.count + 1, label.relabelled_at
    if method and is_meant:
        withdraw_relabelling(stores.corpus, method)
    return undone


def link_former_nils(stores: Stores, entities: Mapping[str, str]) -> int:
    """Link the reviewed NIL mentions whose keys are in `entities`. Return how many there were."""
    labels = [
        (mention, stores.pinned(Label("adjudication", "linked", entities[key])))
        for mention, listed in find_mentions(stores, Filter(nil=True))
        if listed.state == "nil" and listed.reviewers and (key := name_key(listed.text)) in entities
    ]
    store_relabelling(stores.corpus, labels)
    return len(labels)
