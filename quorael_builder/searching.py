"""The line behind the review screen's search."""

from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

from db.corpus.state import PRETRAINED_FOLDER
from db.kb.store import KnowledgeBase
from linker.model.assembly import assemble
from linker.model.card import CARD_FILE, read_card
from linker.model.loading import load_model
from linker.model.parts import Model
from linker.pipeline import Pipeline
from quorael_builder.choices import ROUND_MODEL, line_options
from quorael_builder.workspace import Workspace, opened


@lru_cache(maxsize=1)
def _loaded(folder: Path, model_id: str) -> Model:
    model = load_model(folder)
    model.keep_nothing()
    return model


def searching_line(workspace: Workspace, kb: KnowledgeBase) -> Pipeline:
    """The latest model searches a catalogue by meaning."""
    folder, model = workspace.path / ROUND_MODEL, Model()
    if kb.has_own_entities and workspace.has_corpus and find_spec("torch"):
        with opened(workspace) as stores:
            first = PRETRAINED_FOLDER.read(stores.corpus)
        for path in (folder, *([Path(first)] if first else [])):
            if (path / CARD_FILE).exists():
                model = _loaded(path, read_card(path).id)
                break
    return assemble(model, kb, line_options(workspace))
