"""The dictionary baseline: take the candidate that the name most often links to."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from db.common.records import Entity, Thread
from linker.inputs.examples import Example, make_examples
from linker.inputs.likeness import label_counts
from linker.memory import PSEUDO_COUNT
from linker.results import Link, make_link


def with_labels(example: Example, beliefs: Sequence[float]) -> list[float]:
    """Update the probabilities of the candidates, and last of "none", by the name's labels."""
    counts = label_counts(example.mention.candidates)
    pairs = zip(counts, beliefs, strict=True)
    total = sum(counts) + PSEUDO_COUNT
    return [(count + PSEUDO_COUNT * belief) / total for count, belief in pairs]


class PriorRanker:
    """Ranks by the prior. It reads no text, and abstains where all candidates are fuzzy."""

    identity = "prior"

    def rank(self, threads: Iterable[Thread], entities: Mapping[str, Entity]) -> Iterator[Link]:
        for example in make_examples(threads, entities, kinds=()):
            named = [float(candidate.via == "name") for candidate in example.mention.candidates]
            weights = example.priors if any(example.priors) else named
            weights = [*weights, float(not any(weights))]
            *shares, none = with_labels(example, [weight / sum(weights) for weight in weights])
            yield make_link(example, shares, none_probability=none)
