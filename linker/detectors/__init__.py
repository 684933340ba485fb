"""Ways to find the mentions in a text. A class is imported only when chosen, for its extra."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from linker.spans import ScoredSpan

# Each is made from the knowledge base and the options.
DETECTORS = {
    "stanza": "linker.detectors.stanza_ner:StanzaDetector",
    "transformers": "linker.detectors.token_classifier:TransformersDetector",
    "dictionary": "linker.detectors.dictionary:DictionaryDetector",
}


class LineOptions(NamedTuple):
    """What a workspace's settings say about the pipeline."""

    stanza_dir: Path | None = None
    ner_model: str = "dslim/bert-base-NER"
    min_link_probability: float = 0.1
    corpus_texts: Callable[[], Iterable[str]] = list
    typos: bool = True
    names_only: bool = False

    @property
    def identity(self) -> str:
        return repr(self._replace(corpus_texts=list))


class NoDetector:
    """Finds nothing, for corpora whose spans were imported or come from authors' links."""

    def find(self, texts: Sequence[str]) -> list[list[ScoredSpan]]:
        return [[] for _ in texts]
