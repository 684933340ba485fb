"""Tasks and annotations as Label Studio's API and its JSON export give them."""

from contextlib import suppress
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct

from db.common.digests import digest


class _Meta(Struct):
    credit: tuple[int, str] | None = None


class _Result(Struct):
    meta: _Meta | None = None


def _values_digest(results: list[dict[str, Any]]) -> str:
    return digest(msgspec.json.encode([result.get("value") for result in results], order="sorted"))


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

    @property
    def user_id(self) -> Any:
        """Who last saved it. A push that only laid decisions over it does not count."""
        with suppress(msgspec.ValidationError):
            for result in msgspec.convert(self.result, list[_Result]):
                credit = result.meta and result.meta.credit
                if credit and credit[1] == _values_digest(self.result):
                    return credit[0]
        user = self.updated_by or self.completed_by
        return user.get("id") if isinstance(user, dict) else user

    def credited(self, results: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Mark new results as still this person's. The server would credit whoever sends them."""
        first, *others = results
        meta = (first.get("meta") or {}) | {"credit": [self.user_id, _values_digest(results)]}
        return [first | {"meta": meta}, *others]


class Draft(Struct):
    """Work that is not submitted: on a new annotation, or on the one with `annotation_id`."""

    id: int
    result: Any = None
    annotation: Any = None

    @property
    def annotation_id(self) -> int | None:
        return self.annotation if isinstance(self.annotation, int) else None


class RemoteTask(Struct):
    """A listing fills only the fields that it asked for."""

    id: int
    created_at: datetime
    updated_at: datetime
    project: int | None = None
    meta: dict[str, Any] | None = None
    data: dict[str, Any] = {}
    annotations: list[Annotation] = []
    drafts: list[Draft] = []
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
