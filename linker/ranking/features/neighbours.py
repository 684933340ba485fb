"""How each candidate agrees with what other mentions probably mean."""

import math
from collections.abc import Sequence

import numpy as np

from db.text.names import is_acronym, is_short_for
from linker.encoders.vectors import Vector
from linker.ranking.features.comparison import Comparison, Feature, define
from linker.text.words import overlap_ratios, weighted_overlaps


def _neighbours(mention: Comparison, group: str) -> list[Comparison]:
    """List the mentions of the same post for `context`, and those of other posts for `answers`."""
    view, in_post = mention.example.view, group == "context"
    return [other for other in mention.neighbours if (other.example.view is view) == in_post]


def _is_part_of(mention: Comparison, other: Comparison) -> bool:
    is_abbreviation = is_acronym(mention.name) and is_short_for(mention.name, other.name)
    return is_abbreviation or mention.phrase in other.phrase


def _coreferent_cosines(mention: Comparison, group: str) -> Vector | None:
    """Compare the candidates with how this name, or a longer form of it, is used elsewhere."""
    coreferent = [n.mention_vector for n in _neighbours(mention, group) if _is_part_of(mention, n)]
    return mention.vectors @ np.mean(coreferent, 0) if coreferent else None


class _Others:
    """The neighbours with other names. `longer` are those whose name holds this one."""

    def __init__(self, mention: Comparison, others: list[Comparison]) -> None:
        self.mention, self.profiles, self.all = mention, mention.profiles, others
        self.longer = [other for other in others if _is_part_of(mention, other)]
        self.cosines = mention.vectors @ np.stack([other.expected_vector for other in others]).T
        self.descriptions = " ".join(other.likeliest.description_phrase for other in others)
        self.name_words = frozenset[str]().union(*(other.likeliest.name_words for other in others))

    @classmethod
    def of(cls, mention: Comparison, group: str) -> "_Others | None":
        by_name = {n.phrase: n for n in _neighbours(mention, group) if n.phrase != mention.phrase}
        return cls(mention, list(by_name.values())) if by_name else None

    def votes(self, voters: Sequence[Comparison]) -> list[float]:
        return [max((v.weights.get(e.title, 0) for v in voters), default=0) for e in self.profiles]

    def like_longer(self) -> Vector | float:
        meant = [self.mention.known[other.likeliest.piece] for other in self.longer]
        return np.max(self.mention.vectors @ np.stack(meant).T, 1) if meant else 0.0

    def named_in_description(self) -> list[float]:
        names = [other.phrase for other in self.all if other.phrase not in self.mention.phrase]
        return [math.log1p(sum(name in e.text_phrase for name in names)) for e in self.profiles]

    def shared_names(self) -> list[float]:
        theirs = self.name_words - self.mention.words
        return weighted_overlaps([entity.name_words for entity in self.profiles], theirs)

    def title_words(self) -> list[float]:
        wanted = [entity.title_words - self.mention.words for entity in self.profiles]
        return overlap_ratios(wanted, self.name_words)


def _neighbour_features(group: str) -> list[Feature]:
    return define(
        group,
        lambda mention: _coreferent_cosines(mention, group),
        has_kin=lambda cosines: 1.0,
        like_kin=lambda cosines: cosines,
    ) + define(
        group,
        lambda mention: _Others.of(mention, group),
        has_others=lambda others: 1.0,
        like_others=lambda others: others.cosines.mean(1),
        like_closest_other=lambda others: others.cosines.max(1),
        votes=lambda others: others.votes(others.all),
        votes_of_longer=lambda others: others.votes(others.longer),
        like_longer=_Others.like_longer,
        describes_others=_Others.named_in_description,
        described_by_others=lambda o: [e.title_phrase in o.descriptions for e in o.profiles],
        names_of_others=_Others.shared_names,
        title_in_others=_Others.title_words,
    )


NEIGHBOUR_FEATURES = _neighbour_features("context") + _neighbour_features("answers")
