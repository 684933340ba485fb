"""What is known of a language's words: base forms, general frequencies, and likely typos."""

import logging
import re
from collections import defaultdict
from functools import lru_cache
from math import log10
from typing import NamedTuple

from rapidfuzz.distance import OSA

from db.records import Span
from db.text.characters import plain
from db.text.languages import (
    elided_length,
    ending_length,
    has_lemmas,
    is_english,
    language_code,
    lemma_key,
)
from db.text.names import FUNCTION_WORDS, name_key
from linker.text.spans import word_spans

logger = logging.getLogger(__name__)

# Frequencies are on the Zipf scale: log10 of the uses in a billion words.
_FUNCTION_WORD_ZIPF = 5.9
_COMMON_WORD_ZIPF = 3.0
_REAL_WORD_ZIPF = 2.3
_UNLISTED_ZIPF = 1.0
_MIN_LETTERS_FOR_TYPO = 6
_ACRONYM = re.compile(r"([A-Z][A-Z\d]{1,4})s?")
# As in "growlers" and "Teichpumpen".
_PLURAL_ENDING = re.compile(r"(?<=\w\w[^s])s$|(?<=\w{4}e)n$")
_SPACE_OUTSIDE_NUMBER = re.compile(r"(?<!\d) | (?!\d)")

Key = tuple[str, ...]
"""The base forms of a phrase's words. An acronym keeps its capitals, so that AS is not "as"."""


class Word(NamedTuple):
    base: str
    is_function_word: bool


class Vocabulary:
    def __init__(self, language: str) -> None:
        import wordfreq

        self.language = language
        code = language_code(language).replace("hbs", "sh")
        self._frequencies: dict[str, float] = {}
        if code in wordfreq.available_languages():
            self._frequencies = wordfreq.get_frequency_dict(code)
        else:
            logger.warning(
                "qbuild has no word frequencies for the language %r, so everyday words will be "
                "among the suggestions.",
                language,
            )
        self.word = lru_cache(maxsize=2**16)(self._word)

    def zipf(self, word: str) -> float:
        """Tell how common a word is in general text."""
        frequency = self._frequencies.get(plain(word).casefold())
        return log10(frequency) + 9 if frequency else _UNLISTED_ZIPF

    def _word(self, word: str) -> Word:
        if acronym := _ACRONYM.fullmatch(word):
            return Word(acronym[1], False)
        english = is_english(self.language)
        # Only nouns are wanted in their base form: "layered" is no name for a layer.
        inflects = word[-1] in "sS" if english else has_lemmas(self.language)
        base = lemma_key(word, self.language) if inflects else name_key(word)
        if self.zipf(base) < _REAL_WORD_ZIPF:
            # The lemmatiser leaves a word that it does not know as it is.
            base = _PLURAL_ENDING.sub("", base)
        is_listed = english and not FUNCTION_WORDS.isdisjoint([base, word.lower()])
        return Word(base, is_listed or not base or self.zipf(word) >= _FUNCTION_WORD_ZIPF)

    def is_common_word(self, key: Key) -> bool:
        """Tell whether a phrase is one word, so common that it has several meanings."""
        return len(key) == 1 and self.zipf(key[0]) >= _COMMON_WORD_ZIPF

    def spans(self, text: str) -> list[Span]:
        """Find the words, without a possessive or an elided article."""
        spans = word_spans(text)
        for at, (start, end) in enumerate(spans):
            if not text[start:end].isalnum():
                start += elided_length(text[start:end], self.language)
                spans[at] = start, end - ending_length(text[start:end], self.language)
        return spans

    def key(self, name: str) -> Key:
        return tuple(self.word(name[start:end]).base for start, end in self.spans(name))


class Variants:
    """Gives one form to the keys that differ only in case, in spaces or by a typo.

    Ask about the commonest keys first, since a typo takes the form of a word that came before it.
    """

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._corrected: dict[str, str] = {}
        self._by_end_letters: dict[str, list[str]] = defaultdict(list)

    def form(self, key: Key) -> str:
        return _SPACE_OUTSIDE_NUMBER.sub("", " ".join(map(self._word_form, key)))

    def _word_form(self, word: str) -> str:
        if word not in self._corrected:
            is_real = self._vocabulary.zipf(word) >= _REAL_WORD_ZIPF
            form = word if is_real else word.lower()
            if len(word) >= _MIN_LETTERS_FOR_TYPO and word.isalpha():
                # Another first or last letter makes another word, as in "theist" and "theism".
                earlier = self._by_end_letters[word[0] + word[-1]]
                near = (other for other in earlier if OSA.distance(word, other) == 1)
                if (form := word if is_real else next(near, word)) == word:
                    earlier.append(word)
            self._corrected[word] = form
        return self._corrected[word]
