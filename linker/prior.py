"""The dictionary baseline: take the candidate that the name most often links to."""

from collections.abc import Iterable, Iterator, Mapping

from db.links import Link
from db.records import Entity, Thread
from linker.examples import make_examples
from linker.links import make_link, ranked


class PriorLinker:
    def rank(self, threads: Iterable[Thread], entities: Mapping[str, Entity]) -> Iterator[Link]:
        for example in make_examples(threads, entities):
            total = sum(example.priors)
            candidates = [
                ranked(entity, prior / total if total else 1 / len(example.entities), prior)
                for entity, prior in zip(example.entities, example.priors, strict=True)
            ]
            yield make_link(example, candidates)
