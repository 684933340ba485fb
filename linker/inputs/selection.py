"""The paper's choice of auxiliary texts: those that look most like the mention's context."""

from cydifflib import SequenceMatcher
from rapidfuzz.distance import Indel, JaroWinkler

from linker.inputs.examples import Example
from linker.settings import AuxKind, LinkerSettings

# difflib is quadratic, and the encoder reads only the start of a text anyway.
COMPARED_CHARACTERS = 1000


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
