"""What the knowledge base says about a phrase, as numbers for the trained detector."""

import math
from collections import defaultdict
from collections.abc import Collection

from db.common.names import name_key
from db.kb.store import KnowledgeBase, Sense

Facts = tuple[float, ...]
UNKNOWN: Facts = (0.0,) * 11
_MAX_REMEMBERED = 200_000


class NameFacts:
    """Gives a span's dictionary features, such as its link probability and its number of senses."""

    def __init__(self, kb: KnowledgeBase) -> None:
        self.kb = kb
        self._known: dict[str, Facts] = {}

    def of(self, keys: Collection[str]) -> dict[str, Facts]:
        """Describe those keys that are names."""
        if len(self._known) > _MAX_REMEMBERED:
            self._known.clear()
        new = self.kb.link_probabilities(key for key in keys if key not in self._known)
        senses = {key: meanings for key, meanings in self.kb.senses(new).items() if meanings}
        tops = {key: _likeliest(meanings) for key, meanings in senses.items()}
        entities = self.kb.entities(title for title, _ in tops.values())
        for key, meanings in senses.items():
            (title, weight), total = tops[key], sum(sense.weight for sense in meanings)
            entity, probability = entities.get(title), new[key] or 0.0
            self._known[key] = (
                1.0,
                math.sqrt(probability),
                math.log(probability + 1e-4) / 5 + 1 if probability else 0.0,
                math.log1p(total) / 3,
                weight / total,
                math.log(len({sense.title for sense in meanings})) / 2,
                float(name_key(title) == key),
                sum(s.weight for s in meanings if s.name.islower() and s.weight >= 1) / (total + 1),
                math.log1p(entity.links if entity else 0) / 3,
                math.log1p(entity.aliases if entity else 0) / 2,
                float(entity is not None and key in entity.description),
            )
        return {key: self._known[key] for key in keys if key in self._known}


def _likeliest(senses: list[Sense]) -> tuple[str, float]:
    weights: dict[str, float] = defaultdict(float)
    for sense in senses:
        weights[sense.title] += sense.weight
    return max(weights.items(), key=lambda pair: pair[1])
