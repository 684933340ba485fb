"""How alike two names are by their letters, whatever the order of their words."""

import math
import re
import zlib
from functools import lru_cache

from db.common.names import fold_words

_COMPARED_CHARACTERS = 200
_NUMBER = re.compile(r"\d+")


@lru_cache(maxsize=2**15)
def trigrams(text: str) -> frozenset[int]:
    words = [f" {word} " for word in fold_words(text[:_COMPARED_CHARACTERS])]
    pieces = (word[at : at + 3] for word in words for at in range(len(word) - 2))
    return frozenset(zlib.crc32(piece.encode()) for piece in pieces)


def letter_likeness(first: str, second: str) -> float:
    """The cosine of the two sets of letter trigrams."""
    ours, theirs = trigrams(first), trigrams(second)
    return len(ours & theirs) / math.sqrt(max(1, len(ours) * len(theirs)))


def numbers_differ(first: str, second: str) -> bool:
    """NB-4420 is another part than NB-4410, however alike they look."""
    ours, theirs = set(_NUMBER.findall(first)), set(_NUMBER.findall(second))
    return bool(ours - theirs and theirs - ours)
