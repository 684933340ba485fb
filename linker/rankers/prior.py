"""The dictionary baseline: take the candidate that the name most often links to."""

from collections.abc import Iterable, Iterator, Mapping

from db.common.records import Entity, Thread
from linker.inputs.examples import make_examples
from linker.results import Link, make_link


class PriorRanker:
    """It reads no auxiliary data, and abstains where the candidates are mere guesses."""

    identity = "prior"

    def rank(self, threads: Iterable[Thread], entities: Mapping[str, Entity]) -> Iterator[Link]:
        for example in make_examples(threads, entities, kinds=()):
            named = [float(each.via == "name") for each in example.mention.candidates]
            weights = example.priors if any(example.priors) else named
            if total := sum(weights):
                yield make_link(example, [weight / total for weight in weights])
            else:
                yield make_link(example, weights, none_probability=1.0, abstains=True)
