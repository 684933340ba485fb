"""How similar two names are, by their letters and by their embeddings."""

import math
import re
import zlib
from collections.abc import Sequence
from functools import lru_cache

from db.records import Candidate
from db.text.names import fold_words

_COMPARED_CHARACTERS = 200
_NUMBER = re.compile(r"\d+")

LETTERS_SHARE = 0.25
# A remembered name's scores have this before their names.
REMEMBERED = "remembered "
# How often the mention's very name was labelled with a candidate, or with NIL.
LABELS, NIL_LABELS = "labels", "NIL labels"


@lru_cache(maxsize=2**15)
def trigrams(text: str) -> frozenset[int]:
    words = [f" {word} " for word in fold_words(text[:_COMPARED_CHARACTERS])]
    pieces = (word[at : at + 3] for word in words for at in range(len(word) - 2))
    return frozenset(zlib.crc32(piece.encode()) for piece in pieces)


def letter_similarity(first: str, second: str) -> float:
    """The cosine of the two sets of letter trigrams."""
    ours, theirs = trigrams(first), trigrams(second)
    return len(ours & theirs) / math.sqrt(max(1, len(ours) * len(theirs)))


def numbers_differ(first: str, second: str) -> bool:
    """NB-4420 is another part than NB-4410, however alike they look."""
    ours, theirs = set(_NUMBER.findall(first)), set(_NUMBER.findall(second))
    return bool(ours - theirs and theirs - ours)


def blend(letters: float, meaning: float | None) -> float:
    """Join the similarity by letters and that by embedding into one."""
    return letters if meaning is None else LETTERS_SHARE * letters + (1 - LETTERS_SHARE) * meaning


def name_similarity(candidate: Candidate) -> float | None:
    """Give the similarity of its nearest listed or remembered name, if it was found by one."""
    scores = candidate.scores
    if "letters" not in scores and candidate.via != "memory":
        return None
    kinds = [prefix for prefix in ("", REMEMBERED) if f"{prefix}letters" in scores]
    blends = (blend(scores[f"{kind}letters"], scores.get(f"{kind}meaning")) for kind in kinds)
    return max(blends, default=1.0)


def label_counts(candidates: Sequence[Candidate]) -> list[float]:
    """Count the labels that the mention's name has for each candidate, and last those for NIL."""
    nil = max((candidate.scores.get(NIL_LABELS, 0) for candidate in candidates), default=0)
    return [*(candidate.scores.get(LABELS, 0) for candidate in candidates), nil]
