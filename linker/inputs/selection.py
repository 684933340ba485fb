"""The paper's choice of auxiliary texts: those that look most like the mention's context."""

from collections.abc import Iterable

from cydifflib import SequenceMatcher
from rapidfuzz.distance import Indel, JaroWinkler

from db.common.records import Thread, mention_id
from linker.inputs.examples import Example, make_examples
from linker.settings import PRESETS, AuxKind, LinkerSettings

# difflib is quadratic, and the encoder reads only the start of a text anyway.
COMPARED_CHARACTERS = 1000
# As much of each text as the paper's 64 tokens hold.
_APPENDED_WORDS = 48


def similarity(context: str, text: str) -> float:
    """The mean of difflib's ratio, Jaro-Winkler similarity and the Levenshtein ratio."""
    text = text[:COMPARED_CHARACTERS]
    ratio: float = SequenceMatcher(None, text, context, autojunk=False).ratio()
    others = JaroWinkler.similarity(context, text), Indel.normalized_similarity(context, text)
    return sum(others, ratio) / 3


def select_texts(example: Example, settings: LinkerSettings) -> dict[AuxKind, list[str]]:
    context = str(example.context())

    def closest(texts: list[str]) -> list[str]:
        return sorted(texts, key=lambda text: -similarity(context, text))[: settings.k]

    return {kind: closest(example.view.aux_texts(kind)) for kind in settings.read_kinds}


def appended_texts(threads: Iterable[Thread]) -> dict[str, str]:
    """Give each mention's selected texts as one, by its id, for another linker to read."""
    return {
        mention_id(example.thread, example.post, example.mention): " ".join(
            word
            for texts in select_texts(example, PRESETS["paper"]).values()
            for text in texts
            for word in text.split()[:_APPENDED_WORDS]
        )
        for example in make_examples(threads, {})
    }
