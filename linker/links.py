"""Put a linker's probabilities into the record that callers get."""

from collections.abc import Iterable, Mapping

from db.links import Link, RankedCandidate
from db.records import Entity, mention_id
from linker.examples import Example


def ranked(
    entity: Entity, probability: float, prior: float, shares: Mapping[str, float] | None = None
) -> RankedCandidate:
    return RankedCandidate(
        entity.title, probability, prior, entity.page_id, entity.wikidata, dict(shares or {})
    )


def make_link(
    example: Example,
    candidates: Iterable[RankedCandidate],
    *,
    none_probability: float = 0.0,
    abstain: bool = False,
    auxiliary: Mapping[str, list[str]] | None = None,
) -> Link:
    ordered = sorted(candidates, key=lambda candidate: -candidate.probability)
    start, end = example.mention.span
    return Link(
        id=mention_id(example.thread, example.post, example.mention),
        thread=example.thread.id,
        post=example.post.id,
        start=start,
        end=end,
        text=example.post.text[start:end],
        entity=ordered[0].entity if ordered and not abstain else None,
        none_probability=none_probability if ordered else 1.0,
        candidates=ordered,
        auxiliary=dict(auxiliary or {}),
    )
