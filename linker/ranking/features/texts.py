"""Features of the texts: what the post and each kind of auxiliary data say of each candidate."""

import math

import numpy as np

from db.text.names import is_short_for
from linker.encoders.vectors import Piece, Vector
from linker.ranking.features.comparison import Comparison, Feature, define
from linker.settings import AUX_KINDS
from linker.text.words import Words, overlap_ratios, stems, weighted_overlaps

_CLOSEST_OWN_PASSAGES = 3
_ATTENTION_SHARPNESS = 10


def _title_words_nearby(mention: Comparison) -> list[float]:
    wanted = [entity.title_words - mention.words for entity in mention.profiles]
    return overlap_ratios(wanted, stems(str(mention.example.context(25))))


class _Match:
    """The candidates against some texts. `cosines` is [candidates, texts]."""

    def __init__(self, mention: Comparison, group: str) -> None:
        pool, profiles = mention.texts[group], mention.profiles
        self.mention, self.pool, self.words = mention, pool, pool.words - mention.words
        self.count = _CLOSEST_OWN_PASSAGES if group == "context" else mention.settings.k
        self.cosines = mention.vectors @ pool.vectors.T
        gist = pool.vectors.mean(0)
        self.gist = mention.vectors @ gist / (np.linalg.norm(gist) + 1e-9)
        titles = [entity.title_words - mention.words for entity in profiles]
        self.title_words = np.array(overlap_ratios(titles, pool.words))
        self.spelled_out = [
            len(entity.title_phrase) > len(mention.phrase) + 1
            and entity.title_phrase in pool.joined
            for entity in profiles
        ]

    def attended(self) -> Vector:
        """Weigh all the texts, by how close each is to the mention as it is used here."""
        weights = np.exp(_ATTENTION_SHARPNESS * (self.pool.vectors @ self.mention.mention_vector))
        cosines: Vector = self.cosines @ (weights / weights.sum())
        return cosines

    def like_naming(self) -> Vector | float:
        """Compare with only those texts that use the mention's name."""
        uses = [self.mention.phrase in text for text in self.pool.phrases]
        return self.cosines[:, uses].mean(1) if any(uses) else 0.0

    def times_named(self) -> list[float]:
        """How often each candidate is mentioned there, by a title that adds to the name."""
        pairs = zip(self.spelled_out, self.mention.profiles, strict=True)
        return [
            is_spelled_out and math.log1p(self.pool.joined.count(e.title_phrase))
            for is_spelled_out, e in pairs
        ]

    def full_names(self) -> list[bool]:
        pairs = zip(self.spelled_out, self.mention.profiles, strict=True)
        return [
            is_spelled_out and is_short_for(self.mention.name, e.bare_title)
            for is_spelled_out, e in pairs
        ]


def _text_features(group: str) -> list[Feature]:
    return define(
        group,
        lambda mention: _Match(mention, group) if mention.texts[group].texts else None,
        present=lambda match: 1.0,
        gist=lambda match: match.gist,
        closest=lambda match: match.cosines.max(1),
        closest_few=lambda match: np.sort(match.cosines, 1)[:, -match.count :].mean(1),
        title_words=lambda match: match.title_words,
        all_title_words=lambda match: match.title_words == 1,
        spelled_out=lambda match: match.spelled_out,
        full_name=_Match.full_names,
        attended=_Match.attended,
        like_naming=_Match.like_naming,
        times_named=_Match.times_named,
        words=lambda m: weighted_overlaps([e.words for e in m.mention.profiles], m.words),
        names=lambda m: weighted_overlaps([e.name_words for e in m.mention.profiles], m.words),
    )


TEXT_FEATURES = define(
    "context",
    lambda mention: mention,
    meaning=lambda mention: mention.vectors @ mention.known[Piece(mention.context)],
    mention_meaning=lambda mention: mention.vectors @ mention.mention_vector,
    title_words_nearby=_title_words_nearby,
) + [feature for group in ("context", *AUX_KINDS) for feature in _text_features(group)]


class _Topics:
    def __init__(self, mention: Comparison) -> None:
        self.profiles = mention.profiles
        self.names = [stems(topic.name) for topic in mention.example.thread.topics]
        self.words: Words = frozenset[str]().union(*self.names)


TOPIC_FEATURES = define(
    "topics",
    lambda mention: _Topics(mention) if mention.example.thread.topics else None,
    is_topic=lambda t: [stems(entity.bare_title) in t.names for entity in t.profiles],
    title_in_names=lambda t: overlap_ratios([entity.title_words for entity in t.profiles], t.words),
    names_described=lambda t: [max(overlap_ratios(t.names, entity.words)) for entity in t.profiles],
)
