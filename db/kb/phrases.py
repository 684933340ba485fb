"""Count how often each name occurs unlinked in a sample of the articles.

Words are hashed, so that tens of millions of names are a few arrays and no dictionary.
"""

import zlib
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from db.common.languages import UNSPACED_LETTER
from db.common.names import MAX_NAME_WORDS, fold_words

_MULTIPLIER = 0x9E3779B97F4A7C15


def _letter_by_letter(text: str) -> str:
    """In a script without spaces, each letter is counted as a word."""
    return text if text.isascii() else UNSPACED_LETTER.sub(r" \g<0> ", text)


def hash_words(text: str) -> bytes:
    words = map(str.encode, fold_words(_letter_by_letter(text)))
    return np.fromiter(map(zlib.crc32, words), np.uint32).tobytes()


def _hash_key(key: str) -> int:
    value = 0
    for word in _letter_by_letter(key).encode().split():
        value = (value * _MULTIPLIER + zlib.crc32(word)) & 0xFFFF_FFFF_FFFF_FFFF
    return value


def count_occurrences(keys: Iterable[str], samples: Iterable[bytes]) -> NDArray[np.uint32]:
    """Return a count for each key, in order. `samples` come from `hash_words`."""
    hashes = np.fromiter(map(_hash_key, keys), np.uint64)
    order = hashes.argsort().astype(np.uint32)
    hashes.sort()
    counts = np.zeros(len(hashes), np.uint32)
    if not len(hashes):
        return counts
    for sample in samples:
        phrases = words = np.frombuffer(sample, np.uint32).astype(np.uint64)
        for length in range(1, MAX_NAME_WORDS + 1):
            distinct, times = np.unique(phrases, return_counts=True)
            places = np.searchsorted(hashes, distinct).clip(max=len(hashes) - 1)
            is_name = hashes[places] == distinct
            counts[order[places[is_name]]] += times[is_name].astype(np.uint32)
            phrases = phrases[:-1] * np.uint64(_MULTIPLIER) + words[length:]
    return counts
