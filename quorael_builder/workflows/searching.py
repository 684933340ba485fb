"""The model behind the review screen's search."""

from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

from db.corpus.state import PRETRAINED_FOLDER
from db.kb.store import KnowledgeBase
from linker.model.card import CARD_FILE, read_card
from linker.model.loading import load_model
from linker.model.parts import Model
from quorael_builder.workspace import ROUND_MODEL, Workspace, opened


@lru_cache(maxsize=1)
def _loaded(folder: Path, model_id: str) -> Model:
    model = load_model(folder)
    model.keep_nothing()
    return model


def search_model(workspace: Workspace, kb: KnowledgeBase) -> Model | None:
    """The latest model searches a catalogue by meaning."""
    if kb.has_own_entities and workspace.has_corpus and find_spec("torch"):
        with opened(workspace) as stores:
            first = PRETRAINED_FOLDER.read(stores.corpus)
        for path in (workspace.path / ROUND_MODEL, *([Path(first)] if first else [])):
            if (path / CARD_FILE).exists():
                return _loaded(path, read_card(path).id)
    return None
