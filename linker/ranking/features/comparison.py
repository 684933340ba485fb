"""What features are computed from, and how one is defined.

No feature may look at a label, or at a candidate's place in its list.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from db.text.names import acronyms, base_forms, name_key, without_qualifier
from linker.encoders.vectors import Piece, Vector, Vectors
from linker.ranking.examples import Example, describe
from linker.settings import LinkerSettings
from linker.text.words import name_stems, phrase, stems

Subject = TypeVar("Subject")


class Profile:
    """An entity's title and description, in the forms in which features match them."""

    def __init__(self, title: str, description: str) -> None:
        self.title, self.description = title, description
        self.text = describe(title, description)
        self.piece = Piece(self.text, is_entity=True)
        self.bare_title = without_qualifier(title)
        # "Orange, Vaucluse" has the head "Orange".
        self.head = self.bare_title.partition(", ")[0]
        self.key, self.head_key = name_key(title), name_key(self.head)
        self.base_keys, self.acronyms = set(map(name_key, base_forms(title))), acronyms(self.head)
        self.title_phrase, self.description_phrase = phrase(self.bare_title), phrase(description)
        self.text_phrase = phrase(self.text)
        self.title_words, self.words = stems(title), stems(self.text)
        self.name_words = name_stems(self.text)


profile = lru_cache(maxsize=2**14)(Profile)


class Texts:
    """Some texts with their vectors. All mentions of a post share those of its surroundings."""

    def __init__(self, texts: Sequence[str], vectors: Vectors) -> None:
        self.texts = texts
        self.vectors = np.array([vectors[Piece(text)] for text in texts])
        self.phrases = list(map(phrase, texts))
        self.joined = "".join(self.phrases)
        self.words = frozenset[str]().union(*map(stems, texts))


def mention_piece(example: Example) -> Piece:
    """The mention's own tokens, read in their context."""
    left, name, right = example.reading
    return Piece(left + name + right, len(left), len(left) + len(name))


class Comparison:
    """One mention with its candidates' vectors and words: the input of every feature.

    `texts`, by group of features, and `neighbours` are filled in once all of a thread's mentions
    exist.
    """

    def __init__(self, example: Example, vectors: Vectors, settings: LinkerSettings) -> None:
        self.example, self.known, self.settings = example, vectors, settings
        self.name = example.name.strip()
        self.key, self.phrase, self.words = name_key(self.name), phrase(self.name), stems(self.name)
        self.profiles = [profile(entity.title, entity.description) for entity in example.entities]
        self.vectors = np.stack([vectors[entity.piece] for entity in self.profiles])
        self.mention_vector = vectors[mention_piece(example)]
        self.context = str(example.reading)
        self.texts: dict[str, Texts] = {}
        self.neighbours: list[Comparison] = []

    @cached_property
    def weights(self) -> dict[str, float]:
        """How likely each candidate is, as far as a neighbouring mention may know."""
        count = len(self.profiles)
        weights = self.example.priors if self.settings.prior else [1 / count] * count
        return {entity.title: weight for entity, weight in zip(self.profiles, weights, strict=True)}

    @cached_property
    def expected_vector(self) -> Vector:
        return np.array(list(self.weights.values()), np.float32) @ self.vectors

    @cached_property
    def likeliest(self) -> Profile:
        return min(self.profiles, key=lambda p: (-self.weights[p.title], len(p.title), p.title))

    def select_texts(self, pool: Texts) -> list[str]:
        """Choose the k texts that name the mention, or suit one candidate more than the others."""
        if not pool.texts:
            return []
        similarities = self.vectors @ pool.vectors.T
        names_it = np.array([self.phrase in text for text in pool.phrases])
        relevance = 2 * similarities.max(0) - similarities.mean(0) + 0.25 * names_it
        return [pool.texts[at] for at in np.argsort(-relevance, kind="stable")[: self.settings.k]]


class Feature(NamedTuple):
    """A named input of the feature ranker.

    `group` is prior, base, name, context, memory, or the kind of auxiliary data that it reads.
    `subject` computes, once for each mention, what several features need. `value` turns that into
    one number for each candidate, or one for all. Where the subject is None, the value is 0.
    `start` is a fixed weight beside the learned ones, so that a ranker works untrained.
    """

    name: str
    group: str
    subject: Callable[[Comparison], Any]
    value: Callable[[Any], ArrayLike]
    start: float = 0.0


def define(
    group: str,
    subject: Callable[[Comparison], Subject | None],
    **values: Callable[[Subject], ArrayLike],
) -> list[Feature]:
    """Define features named `GROUP.KEYWORD`. Once released, a name must keep its meaning."""
    return [Feature(f"{group}.{name}", group, subject, value) for name, value in values.items()]
