"""Texts as words, for matching them against each other."""

import math
import re
import sys
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from db.common.characters import plain
from db.common.languages import UNSPACED_LETTER
from db.common.names import content_words, fold_words
from linker.spans import word_spans

Words = frozenset[str]

# Cutting words this short matches "Canadian" with "Canadians" in any suffixing language.
STEM_LETTERS = 6
_POSSESSIVE = re.compile(r"'s\b")


@lru_cache(maxsize=2**15)
def phrase(text: str) -> str:
    """Fold a text and put spaces round it, so that `in` matches whole words only."""
    words = fold_words(_POSSESSIVE.sub("", plain(text)))
    folded = " ".join(words)
    if not folded.isascii() and UNSPACED_LETTER.search(folded):
        folded = " ".join(folded[start:end] for start, end in word_spans(folded))
    return f" {folded} "


@lru_cache(maxsize=2**14)
def stems(text: str) -> Words:
    """Give the stems of a text's content words."""
    # Thousands of texts are remembered, and they share most of their words.
    words = content_words(phrase(text).split())
    return frozenset(sys.intern(word[:STEM_LETTERS]) for word in words)


@lru_cache(maxsize=2**14)
def name_stems(text: str) -> Words:
    """The stems of the capitalised words."""
    words = re.findall(r"\w{2,}", plain(text))
    return stems(" ".join(word for word in words if word[0].isupper()))


def overlap_ratios(word_sets: Sequence[Words], text_words: Words) -> list[float]:
    """Give the share of each set of words that the text has."""
    return [len(words & text_words) / len(words) if words else 0.0 for words in word_sets]


def weighted_overlaps(word_sets: Sequence[Words], text_words: Words) -> list[float]:
    """Score each candidate's words found; a word that many candidates share tells little."""
    matches = [words & text_words for words in word_sets]
    holders = Counter(word for words in matches for word in words)
    return [
        math.log1p(math.fsum(1 / holders[word] for word in words)) if words else 0.0
        for words in matches
    ]
