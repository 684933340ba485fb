"""The features of one mention's candidates. None looks at a label or a candidate's position."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike
from rapidfuzz import fuzz

from db.names import (
    FUNCTION_WORDS,
    acronyms,
    base_forms,
    is_acronym,
    is_short_for,
    name_key,
    without_qualifier,
)
from db.records import Entity
from linker.evidence.words import name_stems, phrase, shares_found, stems, telling_overlaps
from linker.examples import Example, describe
from linker.vectors import Piece, Vector

# A column holds one value for each candidate, or one for all of them.
Columns = list[ArrayLike]

PRIOR_COLUMNS = 4
BASE_COLUMNS = 3
NAME_COLUMNS = 20
TEXT_COLUMNS = 10
NEIGHBOUR_COLUMNS = 12
CONTEXT_COLUMNS = 3 + TEXT_COLUMNS + NEIGHBOUR_COLUMNS


def mention_piece(example: Example) -> Piece:
    """The mention's own tokens, read in their context."""
    left, name, right = example.context()
    return Piece(left + name + right, len(left), len(left) + len(name))


def likeliest(example: Example, *, use_prior: bool) -> Entity:
    """The candidate that stands for a neighbouring mention. Its title settles a tie."""
    weights = example.priors if use_prior else [0.0] * len(example.entities)
    pairs = zip(weights, example.entities, strict=True)
    return min(pairs, key=lambda pair: (-pair[0], len(pair[1].title), pair[1].title))[1]


class Candidates:
    """One mention's candidates, ready to be compared with what surrounds it."""

    def __init__(self, example: Example, vectors: Mapping[Piece, Vector], *, use_prior: bool):
        self.example = example
        self.known = vectors
        self.name = example.name.strip()
        self.phrase = phrase(self.name)
        self.titles = [entity.title for entity in example.entities]
        self.title_phrases = [phrase(without_qualifier(title)) for title in self.titles]
        self.texts = [describe(entity) for entity in example.entities]
        self.vectors = np.stack([vectors[Piece(text)] for text in self.texts])
        self.mention_vector = vectors[mention_piece(example)]
        count = len(self.titles)
        weights = example.priors if use_prior else [1 / count] * count
        self.weights = dict(zip(self.titles, weights, strict=True))
        self.expected_vector = np.array(weights, np.float32) @ self.vectors
        self.likeliest = likeliest(example, use_prior=use_prior)
        own = stems(self.name)
        self.title_words = [stems(title) - own for title in self.titles]
        self.description_words = [stems(text) - own for text in self.texts]
        self.description_names = [name_stems(text) - own for text in self.texts]

    def prior_columns(self) -> Columns:
        priors = np.array(self.example.priors)
        return [priors, np.log(priors + 1e-4), priors == priors.max(), math.log(len(priors))]

    def base_columns(self) -> Columns:
        scores = np.array(self.example.base_scores)
        behind = scores - scores.max()
        return [scores, behind == 0, np.exp(behind) / np.exp(behind).sum()]

    def name_columns(self) -> Columns:
        """How each title and description resembles the name, and what kind of name it is."""
        rows = [self._name_row(entity) for entity in self.example.entities]
        return [
            *zip(*rows, strict=True),
            self.name.islower(),
            is_acronym(self.name),
            math.log1p(self.name.count(" ")),
            self.vectors @ self.known[Piece(self.name)],
        ]

    def _name_row(self, entity: Entity) -> list[float]:
        title = entity.title
        stem = without_qualifier(title).partition(", ")[0]
        key, title_key, stem_key = name_key(self.name), name_key(title), name_key(stem)
        is_common_noun = without_qualifier(title).lower() in entity.description or any(
            word.islower() and word not in FUNCTION_WORDS for word in stem.split()
        )
        return [
            key == title_key,
            key == stem_key,
            title_key in map(name_key, base_forms(self.name))
            or key in map(name_key, base_forms(title)),
            fuzz.ratio(key, title_key) / 100,
            fuzz.ratio(key, stem_key) / 100,
            fuzz.token_set_ratio(key, title_key) / 100,
            stem_key.endswith(f" {key}"),
            stem_key.startswith(f"{key} "),
            key in acronyms(stem),
            "(" in title,
            ", " in title,
            math.log1p(title.count(" ")),
            any(map(str.isdigit, title)),
            self.phrase in phrase(entity.description),
            self.name in entity.description,
            is_common_noun,
        ]

    def context_columns(self, context: str) -> Columns:
        return [
            self.vectors @ self.known[Piece(context)],
            self.vectors @ self.mention_vector,
            shares_found(self.title_words, stems(str(self.example.context(25)))),
        ]

    def _similarities(self, texts: Sequence[str]) -> Vector:
        """Return cosines, [candidates, texts]."""
        return self.vectors @ np.stack([self.known[Piece(text)] for text in texts]).T

    def most_telling(self, texts: Sequence[str], count: int) -> list[str]:
        """Choose the texts that name the mention, or suit one candidate more than the others."""
        if not texts:
            return []
        similarities = self._similarities(texts)
        names_it = np.array([self.phrase in phrase(text) for text in texts])
        relevance = 2 * similarities.max(0) - similarities.mean(0) + 0.25 * names_it
        return [texts[at] for at in np.argsort(-relevance, kind="stable")[:count]]

    def text_columns(self, texts: Sequence[str], count: int) -> Columns:
        """What some texts say about each candidate, in meaning and in words."""
        if not texts:
            return [0.0] * TEXT_COLUMNS
        similarities = self._similarities(texts)
        gist = np.mean([self.known[Piece(text)] for text in texts], 0)
        words = frozenset[str]().union(*map(stems, texts))
        joined = "".join(map(phrase, texts))
        spelled_out = [
            len(full) > len(self.phrase) + 1 and full in joined for full in self.title_phrases
        ]
        title_found = np.array(shares_found(self.title_words, words))
        return [
            1.0,
            self.vectors @ gist / (np.linalg.norm(gist) + 1e-9),
            similarities.max(1),
            np.sort(similarities, 1)[:, -count:].mean(1),
            title_found,
            title_found == 1,
            spelled_out,
            [
                found and is_short_for(self.name, without_qualifier(title))
                for found, title in zip(spelled_out, self.titles, strict=True)
            ],
            telling_overlaps(self.description_words, words),
            telling_overlaps(self.description_names, words),
        ]

    def neighbour_columns(self, neighbours: Sequence["Candidates"]) -> Columns:
        """How each candidate agrees with what other mentions probably mean."""
        others = list({n.phrase: n for n in neighbours if n.phrase != self.phrase}.values())
        kin = [n for n in neighbours if self._is_part_of(n)]
        same_name: Columns = [0.0, 0.0]
        if kin:
            same_name = [1.0, self.vectors @ np.mean([n.mention_vector for n in kin], 0)]
        if not others:
            return same_name + [0.0] * (NEIGHBOUR_COLUMNS - 2)
        longer = [other for other in others if other in kin]
        agreement = self.vectors @ np.stack([other.expected_vector for other in others]).T
        descriptions = " ".join(phrase(other.likeliest.description) for other in others)
        their_names = frozenset[str]().union(*(name_stems(describe(o.likeliest)) for o in others))
        named = [other.phrase for other in others if other.phrase not in self.phrase]
        return [
            *same_name,
            1.0,
            agreement.mean(1),
            agreement.max(1),
            self._votes(others),
            self._votes(longer),
            self._similarities([describe(o.likeliest) for o in longer]).max(1) if longer else 0.0,
            [math.log1p(sum(name in text for name in named)) for text in map(phrase, self.texts)],
            [title in descriptions for title in self.title_phrases],
            telling_overlaps(self.description_names, their_names),
            shares_found(self.title_words, their_names),
        ]

    def _is_part_of(self, other: "Candidates") -> bool:
        return self.phrase in other.phrase or (
            is_acronym(self.name) and is_short_for(self.name, other.name)
        )

    def _votes(self, voters: Sequence["Candidates"]) -> list[float]:
        return [max((v.weights.get(title, 0) for v in voters), default=0) for title in self.titles]
