"""What a workspace adds to an export's card: how its labels were made, and on what terms."""

from collections.abc import Collection
from importlib.resources import files
from typing import Any

import msgspec

from annotation.review.quality import review_quality
from db.common.files import read_text
from db.corpus.with_kb import Stores
from quorael_builder.workspace import Workspace, setting_path


def _guidelines(workspace: Workspace) -> str:
    if file := workspace.settings.review.guidelines:
        return read_text(setting_path(workspace, file))
    return files("annotation.studio.screen").joinpath("review.txt").read_text("utf-8")


def card_facts(workspace: Workspace, stores: Stores, labels: Collection[str]) -> dict[str, Any]:
    given = workspace.settings.export
    facts: dict[str, Any] = {"license": given.license, "authors": list(given.authors)}
    if "review" in labels:
        quality = review_quality(stores)
        measured = {"pre-linked": quality.prelinked.overall, "blind": quality.blind.overall}
        facts["agreement"] = msgspec.to_builtins(measured)
        facts["guidelines"] = _guidelines(workspace)
    return {name: fact for name, fact in facts.items() if fact}
