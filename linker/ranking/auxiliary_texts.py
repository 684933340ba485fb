"""Choose the auxiliary texts that the `paper` preset reads for a mention."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from difflib import SequenceMatcher
from functools import partial

from msgspec.structs import replace
from rapidfuzz.distance import Indel, JaroWinkler

from db.records import Thread, mention_id
from linker.ranking.examples import Example, make_examples
from linker.settings import PRESETS, AuxKind, LinkerSettings
from linker.text.words import phrase, stems

# difflib is quadratic, and the encoder reads only the start of a text anyway.
COMPARED_CHARACTERS = 1000
# As much of each text as the paper's 64 tokens hold.
_APPENDED_WORDS = 48
_NAME_BONUS = 1.5


def similarity(context: str, text: str) -> float:
    """The mean of difflib's ratio, Jaro-Winkler similarity and the Levenshtein ratio."""
    text = text[:COMPARED_CHARACTERS]
    ratio = SequenceMatcher(None, text, context, autojunk=False).ratio()
    others = JaroWinkler.similarity(context, text), Indel.normalized_similarity(context, text)
    return sum(others, ratio) / 3


def _overlap_scorer(example: Example) -> Callable[[str], float]:
    """Score a text by the words that it shares with one candidate and not with the others."""
    name = phrase(example.name)
    descriptions = [stems(text) - stems(example.name) for text in example.descriptions]
    frequencies = Counter(word for words in descriptions for word in words)
    idf = {word: math.log(len(descriptions) / count) for word, count in frequencies.items()}

    def score(text: str) -> float:
        overlaps = (math.fsum(idf[word] for word in words & stems(text)) for words in descriptions)
        return max(overlaps, default=0) + _NAME_BONUS * (name in phrase(text))

    return score


def select_texts(example: Example, settings: LinkerSettings) -> dict[AuxKind, list[str]]:
    """Give the best `k` texts of each kind, the best first."""
    if settings.as_published:
        score: Callable[[str], float] = partial(similarity, str(example.context()))
    else:
        score = _overlap_scorer(example)
    selected = {}
    for kind in settings.read_kinds:
        texts = example.view.aux_texts(kind, in_passages=not settings.as_published)
        selected[kind] = sorted(texts, key=score, reverse=True)[: settings.k]
    return selected


def appended_texts(threads: Iterable[Thread]) -> dict[str, str]:
    """Give each mention's selected texts as one, by its id, for another linker to read."""
    settings = replace(PRESETS["paper"], as_published=True)
    return {
        mention_id(example.thread, example.post, example.mention): " ".join(
            word
            for texts in select_texts(example, settings).values()
            for text in texts
            for word in text.split()[:_APPENDED_WORDS]
        )
        for example in make_examples(threads, {})
    }
