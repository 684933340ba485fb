"""A workspace: the folder with the settings, the corpus and the knowledge base."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from annotation.guidelines import default_guidelines
from db.common.batches import rare_collections
from db.common.errors import BadInputError, MissingStepError
from db.common.files import Location, read_text
from db.common.languages import language_code
from db.kb.store import KnowledgeBase, own_language
from quorael_builder.settings import SETTINGS_FILE, load_settings

if TYPE_CHECKING:
    from db.corpus.reading import Caps
    from db.corpus.with_kb import Stores


_MAX_GUIDELINES_BYTES = 2**20
_FIRST_SETTINGS = """\
# qbuild's settings. docs/settings.md lists them all.
# contact = "you@example.org"   # sent to the sites that you crawl
# kb = "../kb.db"               # a knowledge base that several workspaces share
"""


class Workspace:
    """The folder is `path`, else `QBUILD_WORKSPACE`, else the current one.

    Nothing is written until a function needs to write.
    """

    def __init__(self, path: Location | None = None) -> None:
        self.path = Path(path or os.environ.get("QBUILD_WORKSPACE") or ".").expanduser()
        if self.path.is_file():
            raise BadInputError(f"{self.path} is a file, and a workspace is a folder. Check -w.")
        self.settings = load_settings(self.path)

    def __repr__(self) -> str:
        return f"Workspace({str(self.path)!r})"

    @property
    def kb_path(self) -> Path:
        return setting_path(self, self.settings.kb)

    @property
    def has_corpus(self) -> bool:
        return bool(self.settings.database) or (self.path / "corpus.db").exists()


def setting_path(workspace: Workspace, value: str) -> Path:
    """A relative path in a setting starts at the workspace."""
    return workspace.path / Path(value).expanduser()


def create_workspace(workspace: Workspace) -> None:
    workspace.path.mkdir(parents=True, exist_ok=True)
    if not (path := workspace.path / SETTINGS_FILE).exists():
        path.write_text(_FIRST_SETTINGS, encoding="utf-8")


def open_kb(workspace: Workspace, path: Path | None = None) -> KnowledgeBase:
    """Open the workspace's knowledge base, or the one at `path`, in the workspace's language."""
    language = workspace.settings.language
    kb = KnowledgeBase(path or workspace.kb_path, language=language)
    if not language or language_code(language) == language_code(own_language(kb.info())):
        return kb
    from db.kb.own_entities import set_language

    kb.close()
    set_language(kb.path, language)
    return KnowledgeBase(kb.path, language=language)


def language_of(workspace: Workspace | None, otherwise: str | None = None) -> str:
    """The setting, or else what is given, or else the knowledge base's language."""
    if chosen := (workspace and workspace.settings.language) or otherwise:
        return chosen
    if workspace and workspace.kb_path.exists():
        with open_kb(workspace) as kb:
            return kb.language
    return "en"


def guidelines_of(workspace: Workspace) -> str:
    """The lead's own, or else ours for the kind of mention that the team has chosen."""
    if file := workspace.settings.review.guidelines:
        return read_text(setting_path(workspace, file), _MAX_GUIDELINES_BYTES)
    return default_guidelines()[workspace.settings.mentions]


def caps_of(workspace: Workspace) -> "Caps":
    from db.corpus.reading import Caps

    return Caps(workspace.settings.crawl.topic_questions, workspace.settings.crawl.user_questions)


@contextmanager
def opened(
    workspace: Workspace, *, create: bool = False, write: bool = False, alone: bool = False
) -> Iterator["Stores"]:
    """Open the corpus, with the knowledge base if there is one.

    `write` keeps other commands out of an SQLite corpus; `alone` out of any. New labels are
    pinned to their entities at the end, before anyone can change the knowledge base.
    """
    from db.corpus.database import Corpus
    from db.corpus.with_kb import Stores

    if create:
        create_workspace(workspace)
    elif not workspace.has_corpus:
        raise MissingStepError(
            f"There is no corpus in {workspace.path.resolve()}. Run `qbuild crawl SOURCE` first, "
            "or name the workspace with -w."
        )
    with rare_collections(), ExitStack() as stack:
        corpus = stack.enter_context(
            Corpus(workspace.settings.database or workspace.path / "corpus.db")
        )
        if create or write or alone:
            stack.enter_context(corpus.claim(across_machines=alone))
        kb = stack.enter_context(open_kb(workspace)) if workspace.kb_path.exists() else None
        stores = Stores(corpus, kb, language=language_of(workspace))
        yield stores
        if create or write:
            stores.pin_labels()
