"""The entities that a name is known to mean. These alone have a prior."""

import heapq
from collections import defaultdict
from collections.abc import Iterable

from db.common.languages import base_keys
from db.common.names import name_key
from db.common.records import MAX_CANDIDATES, Candidate
from db.kb.store import Sense
from linker.retrievers.base import ByName

# How many links' worth of belief comes from the other spellings, and from the base forms.
SPELLINGS_WEIGHT = 4.0
BASE_FORMS_WEIGHT = 1.0

Shares = dict[str, float]


def _smoothed(senses: Iterable[Sense], wider: Shares, weight: float) -> Shares:
    """Each entity's share of the links. Few links leave the `wider` belief nearly as it is."""
    counts: Shares = defaultdict(float, {title: weight * each for title, each in wider.items()})
    for sense in senses:
        counts[sense.title] += sense.weight
    total = sum(counts.values())
    return {title: count / total for title, count in counts.items()}


class KnownNames(ByName):
    def find(self, name: str) -> list[Candidate]:
        key, bases = name_key(name), base_keys(name, self.kb.language)
        senses = self.kb.senses({key, *bases})
        inflected = [sense for base in sorted(bases - {key}) for sense in senses[base]]
        priors = _smoothed(senses[key], _smoothed(inflected, {}, 0), BASE_FORMS_WEIGHT)
        priors = _smoothed((s for s in senses[key] if s.name == name), priors, SPELLINGS_WEIGHT)
        links: dict[str, int] = defaultdict(int)
        for sense in (*senses[key], *inflected):
            links[sense.title] += int(sense.weight)
        kept = heapq.nsmallest(MAX_CANDIDATES, priors, key=lambda title: (-priors[title], title))
        rounded = {title: round(priors[title], 6) for title in kept}
        return [
            Candidate(title, prior, links=links[title], scores={"name": prior})
            for title, prior in rounded.items()
        ]
