"""How a corpus writes each word inside a sentence, which tells names from ordinary words."""

from collections import Counter
from collections.abc import Iterable, Sequence

from db.common.characters import plain
from linker.spans import opens_sentence, word_spans

# Headings capitalise ordinary words now and then, and people often leave a name's capital out.
MIN_CAPITALISED_SHARE = 0.25


class Usage:
    def __init__(self, texts: Iterable[str]) -> None:
        self.lower: Counter[str] = Counter()
        self.capitalised: Counter[str] = Counter()
        for text in map(plain, texts):
            for start, end in word_spans(text):
                if (word := text[start:end]).islower():
                    self.lower[word] += 1
                elif not opens_sentence(text, start):
                    self.capitalised[word.lower()] += 1

    def uses(self, word: str) -> int:
        return self.lower[word.lower()] + self.capitalised[word.lower()]


def is_written_as_name(word: str, usages: Sequence[Usage]) -> bool | None:
    """Return None for a word that never stands inside a sentence."""
    uses = sum(usage.uses(word) for usage in usages)
    capitalised = sum(usage.capitalised[word.lower()] for usage in usages)
    return capitalised >= MIN_CAPITALISED_SHARE * uses if uses else None
