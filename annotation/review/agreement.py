"""How far reviewers agree, on what is a mention and on where it links."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations

from msgspec import Struct

from db.corpus.verdicts import Opinion

# What each reviewer who read one span made of it.
Unit = Mapping[str, Opinion]


class Agreement(Struct):
    """`links` counts the spans that at least two marked, on which `alpha` is taken."""

    spans: int
    span_f1: float | None
    links: int
    link_agreement: float | None
    alpha: float | None


class AgreementByPair(Struct):
    overall: Agreement
    pairs: dict[str, Agreement]


def krippendorff_alpha(units: Iterable[Mapping[str, object]]) -> float | None:
    """Nominal alpha. It is undefined unless the units with two values show different ones."""
    pairable = [unit for unit in units if len(unit) > 1]
    data = [(coder, at, value) for at, unit in enumerate(pairable) for coder, value in unit.items()]
    if len(pairable) < 2 or len({value for *_, value in data}) < 2:
        return None
    from nltk.metrics.agreement import AnnotationTask

    return float(AnnotationTask(data).alpha())


def _marked(unit: Unit) -> dict[str, Opinion]:
    return {reviewer: opinion for reviewer, opinion in unit.items() if opinion.state != "rejected"}


def measure(units: Sequence[Unit]) -> Agreement:
    """Span F1 and the share of equal links are pooled over all pairs of reviewers."""
    both = marks = equal = 0
    for unit in units:
        marked = _marked(unit)
        marks += len(marked) * (len(unit) - 1)
        for first, second in combinations(marked.values(), 2):
            both += 1
            equal += first == second
    linked = [marked for marked in map(_marked, units) if len(marked) > 1]
    return Agreement(
        spans=sum(bool(_marked(unit)) for unit in units),
        span_f1=2 * both / marks if marks else None,
        links=len(linked),
        link_agreement=equal / both if both else None,
        alpha=krippendorff_alpha(linked),
    )


def measure_by_pair(units: Sequence[Unit], names: Mapping[str, str]) -> AgreementByPair:
    by_pair: dict[tuple[str, str], list[Unit]] = defaultdict(list)
    for unit in units:
        for pair in combinations(sorted(unit), 2):
            by_pair[pair].append({reviewer: unit[reviewer] for reviewer in pair})
    pairs = {
        f"{names[first]} & {names[second]}": measure(shared)
        for (first, second), shared in sorted(by_pair.items())
    }
    return AgreementByPair(measure(units), pairs)
