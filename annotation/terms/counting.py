"""Count a corpus's phrases, with how they are written and what stands beside them.

Every table here has a greatest size, so memory does not grow with the corpus.
"""

import heapq
import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from annotation.terms.vocabulary import Key, Vocabulary
from db.records import Span
from db.text.characters import plain
from db.text.names import FUNCTION_WORDS
from linker.text.spans import opens_sentence
from linker.text.words import definitions

_MAX_TERM_WORDS = 5
_MIN_THREADS = 2
_MAX_COUNTED = 400_000
_MAX_SHORTLIST = 30_000
_MAX_SPELLINGS = 8
_EXAMPLE_MARGIN = 60
_SPACES = (" ", "")
_JOINERS = ("-", "–", ".", " & ")
# What follows a term in a sentence that says what it is.
_DEFINITION = re.compile(
    r"(?: \([^()\n]{1,60}\))?,? (?:(?:is|are) (?:an?|the (?:name|term|process))|refers to"
    r"|ist eine?|es una?|est une?|è una?|é uma?|is een) [^\n?]{10,300}?"
    r"(?:(?<!\b[A-Z])(?<!\b[A-Z][a-z])(?<!\.[a-z])[.!](?!\S)|$)",
    re.MULTILINE,
)
_SENTENCE_OPENING = re.compile(
    r"(?:^|\n|[.!?] )((?:The|An?|D(?:er|ie|as|e)|El|L[ae]|Il|O|Het) )?\Z"
)


class Occurrence(NamedTuple):
    """`before` and `after` are a function word, "." for punctuation, or "" for any other word."""

    key: Key
    span: Span
    before: str
    after: str


def occurrences(
    text: str, vocabulary: Vocabulary, first_words: Container[str] | None = None
) -> Iterator[Occurrence]:
    """Yield the phrases that could be terms: no punctuation inside, no function word at an end."""
    spans = vocabulary.spans(text)
    words = [vocabulary.word(text[start:end]) for start, end in spans]
    bases = [word.base for word in words]
    contexts = [word.base if word.is_function_word else "" for word in words]
    between = (text[left[1] : right[0]] for left, right in pairwise(spans))
    # A word has the gap of its own number before it.
    gaps = ["\n", *(plain(gap).removeprefix("'s") for gap in between), "\n"]
    for first, (start, _) in enumerate(spans):
        if gaps[first] == "-" or (first_words is not None and bases[first] not in first_words):
            continue
        # A very common word may still open a name, as in "New York".
        has_capital = text[start].isupper() and gaps[first] == " "
        if words[first].is_function_word and (bases[first] in FUNCTION_WORDS or not has_capital):
            continue
        before = contexts[first - 1] if gaps[first] in _SPACES else "."
        for last in range(first, min(first + _MAX_TERM_WORDS, len(words))):
            gap = gaps[last + 1]
            if not words[last].is_function_word and gap != "-":
                after = contexts[last + 1] if gap in _SPACES else "."
                key = tuple(bases[first : last + 1])
                yield Occurrence(key, (start, spans[last][1]), before, after)
            if gap not in _SPACES and gap not in _JOINERS:
                break


class Shortlist(NamedTuple):
    """The phrases that most threads use, and the full form of each acronym that a post defines."""

    keys: list[Key]
    full_forms: dict[Key, Key]


def shortlist(threads: Iterable[Sequence[str]], vocabulary: Vocabulary) -> Shortlist:
    """Pick the phrases that are worth an exact count. Each thread is the texts of its posts."""
    counts, defined = Counter[Key](), Counter[tuple[Key, Key]]()
    for texts in threads:
        counts.update({use.key for text in texts for use in occurrences(text, vocabulary)})
        defined.update(
            (vocabulary.key(acronym), vocabulary.key(text[start:end]))
            for text in texts
            for acronym, (start, end) in definitions(text).items()
        )
        if len(counts) > _MAX_COUNTED:
            counts = Counter({key: counts[key] for key in _commonest(counts, _MAX_COUNTED // 2)})
    keys = [key for key in _commonest(counts, _MAX_SHORTLIST) if counts[key] >= _MIN_THREADS]
    # Of an acronym's full forms, the commonest comes last, and so stays.
    pairs = [pair for pair, _ in reversed(defined.most_common(_MAX_SHORTLIST))]
    return Shortlist(keys, dict(pairs))


def _commonest(counts: Counter[Key], size: int) -> list[Key]:
    return heapq.nlargest(size, counts, key=lambda key: (counts[key], key))


@dataclass(slots=True, eq=False)
class Term:
    """How a corpus uses a phrase. `capitalised` is out of the uses `inside_sentence`."""

    threads: int = 0
    mentions: int = 0
    inside_sentence: int = 0
    capitalised: int = 0
    spellings: Counter[str] = field(default_factory=Counter)
    contexts: Counter[tuple[str, str]] = field(default_factory=Counter)
    example: str = ""
    definition: str = ""

    @property
    def name(self) -> str:
        return self.spellings.most_common(1)[0][0]

    @property
    def capital_share(self) -> float:
        return self.capitalised / (self.inside_sentence + 1)

    def add(self, text: str, use: Occurrence, max_spellings: int) -> None:
        start, end = use.span
        spelling = text[start:end]
        self.mentions += 1
        self.contexts["before", use.before] += 1
        self.contexts["after", use.after] += 1
        if spelling in self.spellings or len(self.spellings) < max_spellings:
            self.spellings[spelling] += 1
        if use.before != "." or not opens_sentence(text, start):
            self.inside_sentence += 1
            self.capitalised += spelling[0].isupper() and not spelling.split()[-1].islower()
        self.example = self.example or excerpt(text, use.span)
        self.definition = self.definition or _definition(text, use.span)


def excerpt(text: str, span: Span) -> str:
    """Return a span with the words round it."""
    start, end = span
    before = text[max(0, start - _EXAMPLE_MARGIN) : start]
    after = text[end : end + _EXAMPLE_MARGIN]
    # The margins may have cut a word in two.
    if len(before) == _EXAMPLE_MARGIN:
        before = before.split(" ", 1)[-1]
    if len(after) == _EXAMPLE_MARGIN:
        after = after.rsplit(" ", 1)[0]
    return " ".join((before + text[start:end] + after).split())


def _definition(text: str, span: Span) -> str:
    """Return the sentence, if it opens with the phrase and says what that is."""
    start, end = span
    rest = _DEFINITION.match(text, end)
    opening = rest and _SENTENCE_OPENING.search(text, max(0, start - 6), start)
    return (opening[1] or "") + text[start : rest.end()] if rest and opening else ""


def count_terms(
    threads: Iterable[Sequence[str]], terms: Mapping[Key, Term], vocabulary: Vocabulary
) -> None:
    """Add each use of a key to its term. Variants that share a term count once in a thread."""
    first_words, key_counts = {key[0] for key in terms if key}, Counter(terms.values())
    for texts in threads:
        used = set()
        for text in texts:
            for use in occurrences(text, vocabulary, first_words):
                if term := terms.get(use.key):
                    term.add(text, use, _MAX_SPELLINGS * key_counts[term])
                    used.add(term)
        for term in used:
            term.threads += 1
