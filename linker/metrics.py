"""The one definition of a right link, for every score and every threshold."""

import re
from collections.abc import Hashable, Iterator, Sequence
from typing import Literal, NamedTuple

from db.common.records import Mention, Post, Span, overlaps
from linker.results import Link

Correction = Literal[
    "missed", "spurious", "wrong boundary", "gold no candidate", "wrong choice", "wrong abstention"
]
_ARTICLE = re.compile(r"(?:a|an|the) ", re.IGNORECASE)


class Edit(NamedTuple):
    """One correction that a reviewer would have to make."""

    kind: Correction
    gold: Mention | None
    link: Link | None


class Tally(NamedTuple):
    """The counts behind one post's precision and recall."""

    right: int
    predicted: int
    gold: int


def f1(tallies: Sequence[Tally]) -> float:
    total = sum(tally.predicted + tally.gold for tally in tallies)
    return 2 * sum(tally.right for tally in tallies) / max(1, total)


def _without_article(post: Post, marked: Mention | Link) -> Span:
    """Guidelines differ on a leading article, so it never counts."""
    article = _ARTICLE.match(post.text, marked.start, marked.end)
    return article.end() if article else marked.start, marked.end


def _identity(post: Post, marked: Mention | Link, per_post: bool) -> Hashable:
    start, end = _without_article(post, marked)
    return post.text[start:end] if per_post else (start, end)


def _judged(post: Post, links: Sequence[Link]) -> list[Link]:
    """Keep the links that can be scored. Nobody has said whether `neighbours` are mentions."""
    undecided = {neighbour.span for neighbour in post.neighbours or ()}
    return [link for link in links if (link.start, link.end) not in undecided]


def tally_spans(post: Post, links: Sequence[Link], per_post: bool = False) -> Tally:
    """Score detection. Every occurrence counts, by its offsets.

    With `per_post`, which is ConEL-2's measure, a name that is repeated in the post counts once.
    """
    gold = {_identity(post, mention, per_post) for mention in post.mentions}
    predicted = {_identity(post, link, per_post) for link in _judged(post, links)}
    return Tally(len(gold & predicted), len(predicted), len(gold))


def tally_links(post: Post, links: Sequence[Link], per_post: bool = False) -> Tally:
    """Score spans with their entities. Abstentions and NIL labels do not count."""
    mentions = [(_identity(post, mention, per_post), mention) for mention in post.mentions]
    gold = {(span, mention.gold) for span, mention in mentions if mention.gold}
    unlabelled = {span for span, mention in mentions if not mention.is_labelled}
    answers = ((_identity(post, link, per_post), link.entity) for link in _judged(post, links))
    predicted = {(span, entity) for span, entity in answers if entity and span not in unlabelled}
    return Tally(len(gold & predicted), len(predicted), len(gold))


def corrections(post: Post, links: Sequence[Link]) -> Iterator[Edit]:
    """List the edits that would turn the links into the labels, one for each wrong mention."""
    unmatched = {_without_article(post, link): link for link in _judged(post, links)}
    missing = {}
    for mention in post.mentions:
        span = _without_article(post, mention)
        link = unmatched.pop(span, None)
        if link is None:
            missing[span] = mention
        elif not mention.is_labelled or link.entity == mention.gold:
            continue
        elif mention.gold and mention.gold not in (rival.entity for rival in link.candidates):
            yield Edit("gold no candidate", mention, link)
        else:
            yield Edit("wrong choice" if link.entity else "wrong abstention", mention, link)
    for span, mention in missing.items():
        if rival := next((other for other in unmatched if overlaps(span, other)), None):
            yield Edit("wrong boundary", mention, unmatched.pop(rival))
        else:
            yield Edit("missed", mention, None)
    if post.complete:
        yield from (Edit("spurious", None, link) for link in unmatched.values())
