"""Find and pre-link mentions."""

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from db.errors import MissingStepError
from quorael_builder.extras import needs
from quorael_builder.settings import PrefillSettings, overridden
from quorael_builder.workspace import Location, Workspace, caps_of, opened, setting_path

if TYPE_CHECKING:
    from annotation.detectors import Detector
    from db.kb.store import KnowledgeBase

# A phrase that is a link this much less often than the dictionary asks for is still worth a hint.
_HINT_FACTOR = 0.4


class Prefilled(Struct):
    """Posts are left alone if they were reviewed, or if nothing has changed since the last run."""

    threads: int = 0
    mentions: int = 0
    mentions_without_candidates: int = 0
    hints: int = 0
    names_that_reviewers_reject: int = 0
    posts_left_alone: int = 0


def make_detector(
    workspace: Workspace, settings: PrefillSettings, kb: "KnowledgeBase"
) -> "Detector":
    if settings.detector == "stanza":
        from annotation.detectors.stanza_ner import StanzaDetector

        folder = setting_path(workspace, settings.stanza_dir) if settings.stanza_dir else None
        return StanzaDetector(kb.language, folder)
    if settings.detector == "transformers":
        from annotation.detectors.token_classifier import TransformersDetector

        return TransformersDetector(settings.ner_model)
    from annotation.detectors import NoDetector
    from annotation.detectors.dictionary import DictionaryDetector

    return (
        NoDetector()
        if settings.detector == "none"
        else DictionaryDetector(kb, settings.min_link_probability)
    )


@needs("store")
def prefill(
    workspace: Workspace, *, detector: str | None = None, model: Location | None = None
) -> Prefilled:
    """Pre-link every post that nobody has reviewed. `model` serves the training threads."""
    from annotation.detectors import Detector, NoDetector
    from annotation.detectors.dictionary import DictionaryDetector
    from annotation.prefill import Model, Prefiller
    from linker.prior import PriorLinker

    settings = overridden(workspace.settings.prefill, detector=detector)
    trained = None
    if model:
        from linker.card import CARD_FILE
        from linker.model import Linker

        linker = Linker.load(Path(model))
        trained = Model(linker, hashlib.sha256((Path(model) / CARD_FILE).read_bytes()).hexdigest())
    with opened(workspace, write=True) as catalogue:
        finder: Detector = NoDetector()
        hinter = None
        if settings.detector != "none":
            if catalogue.kb is None:
                raise MissingStepError(
                    f"There is no knowledge base at {workspace.kb_path}. Run `qbuild kb build "
                    "simplewiki` or `qbuild kb import FILE` first. For an imported dataset that "
                    "has its own candidates, use `--detector none`."
                )
            finder = make_detector(workspace, settings, catalogue.kb)
            factor = _HINT_FACTOR if settings.detector == "dictionary" else 1
            hinter = DictionaryDetector(catalogue.kb, settings.min_link_probability * factor)
        prefiller = Prefiller(
            catalogue,
            finder,
            PriorLinker(),
            model=trained,
            hinter=hinter,
            learn=settings.learn,
            caps=caps_of(workspace),
        )
        counts = prefiller.run()
        catalogue.corpus.remember("detector", settings.detector)
    return Prefilled(**counts)
