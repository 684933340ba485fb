"""The entities that a name is known to mean. These alone have a prior."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

from db.common.characters import plain
from db.common.languages import base_keys, is_english
from db.common.names import name_key, plurals, singulars
from db.common.records import MAX_CANDIDATES, Candidate
from db.kb.store import Sense
from linker.retrievers.base import ByName

# How many links' worth of belief comes from the other spellings, and from the base forms.
SPELLINGS_WEIGHT = 4.0
BASE_FORMS_WEIGHT = 1.0

Shares = dict[str, float]


def _smoothed(senses: Iterable[Sense], wider: Shares, weight: float) -> Shares:
    """Each entity's share of the links. Few links leave the `wider` belief nearly as it is."""
    counts: Shares = defaultdict(float, {title: weight * share for title, share in wider.items()})
    for sense in senses:
        counts[sense.title] += sense.weight
    total = sum(counts.values())
    return {title: count / total for title, count in counts.items()}


def _spelled_alike(senses: Sequence[Sense], name: str) -> list[Sense]:
    """Those of this very spelling; or else, of own entities, those with the same accents."""
    if exact := [sense for sense in senses if sense.name == name]:
        return exact
    lower = plain(name).casefold()
    return [sense for sense in senses if sense.own and plain(sense.name).casefold() == lower]


class KnownNames(ByName):
    def _other_number(self, name: str, key: str) -> list[Sense]:
        """Find the singular of a name in capitals, or the plural that a thesaurus lists."""
        # "Adam" is no singular of Adams.
        if not is_english(self.kb.language) or (name.istitle() and " " not in key):
            return []
        keys = singulars(key) + plurals(key)
        senses = self.kb.senses(keys if self.kb.has_own_entities else ())
        return [sense for other in keys for sense in senses[other] if sense.own]

    def find(self, name: str) -> list[Candidate]:
        key, bases = name_key(name), base_keys(name, self.kb.language)
        senses = self.kb.senses({key, *bases})
        inflected = [sense for base in sorted(bases - {key}) for sense in senses[base]]
        if not (senses[key] or inflected):
            inflected = self._other_number(name, key)
        # A listed name has no links, and must still outweigh the name that it looks like a form of.
        listed = max((s.weight for s in senses[key] if s.own and s.weight < 1), default=math.inf)
        base_weight = min(BASE_FORMS_WEIGHT, listed / 2)
        priors = _smoothed(senses[key], _smoothed(inflected, {}, 0), base_weight)
        priors = _smoothed(_spelled_alike(senses[key], name), priors, SPELLINGS_WEIGHT)
        links: dict[str, int] = defaultdict(int)
        for sense in (*senses[key], *inflected):
            links[sense.title] += int(sense.weight)
        kept = heapq.nsmallest(MAX_CANDIDATES, priors, key=lambda title: (-priors[title], title))
        rounded = {title: round(priors[title], 6) for title in kept}
        return [
            Candidate(title, prior, links=links[title], scores={"name": prior})
            for title, prior in rounded.items()
        ]
