"""How alike two names are by their letters, whatever the order of their words."""

import math
import re
import zlib
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from db.common.names import fold_words
from linker.inputs.comparison import Vector

WIDTH = 384
_COMPARED_CHARACTERS = 200
_NUMBER = re.compile(r"\d+")


@lru_cache(maxsize=2**15)
def _trigrams(text: str) -> frozenset[int]:
    words = [f" {word} " for word in fold_words(text[:_COMPARED_CHARACTERS])]
    pieces = (word[at : at + 3] for word in words for at in range(len(word) - 2))
    return frozenset(zlib.crc32(piece.encode()) for piece in pieces)


def letter_likeness(first: str, second: str) -> float:
    """The cosine of the two sets of letter trigrams."""
    ours, theirs = _trigrams(first), _trigrams(second)
    return len(ours & theirs) / math.sqrt(max(1, len(ours) * len(theirs)))


def numbers_differ(first: str, second: str) -> bool:
    """NB-4420 is another part than NB-4410, however alike they look."""
    ours, theirs = set(_NUMBER.findall(first)), set(_NUMBER.findall(second))
    return bool(ours - theirs and theirs - ours)


def letter_vectors(texts: Sequence[str]) -> Vector:
    """Hash trigrams into unit vectors, whose products are near to `letter_likeness`."""
    vectors = np.zeros((len(texts), WIDTH), np.float32)
    for vector, text in zip(vectors, texts, strict=True):
        for trigram in _trigrams(text):
            vector[trigram % WIDTH] += 1 if trigram >> 31 else -1
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1)
    return vectors
