"""What a workspace adds to an export's card: how its labels were made, and on what terms."""

from collections.abc import Collection
from typing import Any

import msgspec

from annotation.review.quality import review_quality
from db.corpus.with_kb import Stores
from quorael_builder.api.options import guidelines_of
from quorael_builder.workspace import Workspace


def card_facts(workspace: Workspace, stores: Stores, labels: Collection[str]) -> dict[str, Any]:
    given = workspace.settings.export
    facts: dict[str, Any] = {"license": given.license, "authors": list(given.authors)}
    if "review" in labels:
        quality = review_quality(stores)
        measured = {"pre-linked": quality.prelinked.overall, "blind": quality.blind.overall}
        facts["agreement"] = msgspec.to_builtins(measured)
        facts["guidelines"] = guidelines_of(workspace)
    return {name: fact for name, fact in facts.items() if fact}
