"""Ways to find the names in a text."""

from collections.abc import Sequence
from typing import Protocol

from db.records import Span


class Detector(Protocol):
    """`identity` changes whenever the detector would find something else."""

    identity: str

    def find(self, texts: Sequence[str]) -> list[list[Span]]: ...


class NoDetector:
    """Finds nothing, for corpora whose spans were imported or come from authors' links."""

    identity = "none"

    def find(self, texts: Sequence[str]) -> list[list[Span]]:
        return [[] for _ in texts]
