"""Tasks and annotations as Label Studio's API and its JSON export give them."""

from datetime import datetime
from typing import Any

from msgspec import Struct


class Annotation(Struct):
    """`result` is checked only when it is read, so that a malformed one spoils no other."""

    id: int
    created_at: datetime
    updated_at: datetime
    was_cancelled: bool
    completed_by: int | dict[str, Any] | None = None
    updated_by: Any = None
    result: Any = None
    lead_time: float | None = None
    parent_prediction: int | None = None


class RemoteTask(Struct):
    """A listing fills only the fields that it asked for."""

    id: int
    created_at: datetime
    updated_at: datetime
    project: int | None = None
    meta: dict[str, Any] | None = None
    data: dict[str, Any] = {}
    annotations: list[Annotation] = []
    drafts: list[Any] = []
    predictions: list[Any] = []
    total_annotations: int = 0
    cancelled_annotations: int = 0
    total_predictions: int = 0

    @property
    def notes(self) -> dict[str, Any]:
        return self.meta or {}

    @property
    def key(self) -> str | None:
        """Our name for the task. Its id will not do: the server reuses those of deleted tasks."""
        return self.notes.get("key") or self.data.get("key")

    @property
    def is_touched(self) -> bool:
        return bool(
            self.annotations or self.drafts or self.total_annotations or self.cancelled_annotations
        )
