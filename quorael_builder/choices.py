"""Turn a workspace's settings and a caller's choices into what the linker takes."""

from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from db.common.files import Location
from db.kb.store import KnowledgeBase
from linker.detectors import LineOptions
from linker.model.card import read_card
from linker.pipeline import Detector
from linker.settings import LinkerSettings, make_settings
from quorael_builder.settings import overridden
from quorael_builder.workspace import Workspace, language_of, open_kb, opened, setting_path

ROUND_MODEL = "review-model"


def _corpus_texts(workspace: Workspace) -> list[str]:
    if not workspace.has_corpus:
        return []
    from db.corpus.sampling import sampled_texts

    with opened(workspace) as stores:
        return list(sampled_texts(stores))


def line_options(workspace: Workspace | None) -> LineOptions:
    if workspace is None:
        return LineOptions()
    given = workspace.settings.prefill
    return LineOptions(
        stanza_dir=setting_path(workspace, given.stanza_dir) if given.stanza_dir else None,
        ner_model=given.ner_model,
        min_link_probability=given.min_link_probability,
        corpus_texts=partial(_corpus_texts, workspace),
        typos=workspace.settings.typos,
        names_only=workspace.settings.mentions == "names",
    )


def asked_detector(workspace: Workspace, detector: str | Detector | None) -> str | Detector | None:
    """The caller's choice, or else the settings'."""
    if detector is None or isinstance(detector, str):
        return overridden(workspace.settings.prefill, detector=detector).detector
    return detector


def optional_kb(
    workspace: Workspace | None, kb: Location | None
) -> AbstractContextManager[KnowledgeBase | None]:
    """Open the knowledge base at `kb`, or else the workspace's if it has one."""
    if kb and Path(kb).is_dir():
        return open_kb(Workspace(kb))
    if kb:
        return open_kb(workspace, Path(kb)) if workspace else KnowledgeBase(Path(kb))
    if workspace and workspace.kb_path.exists():
        return open_kb(workspace)
    return nullcontext()


def training_settings(
    workspace: Workspace | None,
    flags: dict[str, Any],
    init: Path | None = None,
    language: str | None = None,
) -> LinkerSettings:
    """Lay the flags over the workspace's settings, and those over the preset's or `init`'s."""
    given = {name: value for name, value in flags.items() if value is not None}
    changes = (workspace.settings.train if workspace else {}) | given
    earlier = read_card(init).settings if init else None
    preset = changes.pop("preset", None) or (earlier.preset if earlier else "light")
    return make_settings(preset, changes, earlier, language_of(workspace, language))
