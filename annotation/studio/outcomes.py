"""What a push and a pull report."""

from msgspec import Struct


class Pushed(Struct):
    """`queued` counts threads, or for adjudication mentions; the other numbers count tasks."""

    queued: int = 0
    sent: int = 0
    refreshed: int = 0
    waiting: int = 0
    url: str | None = None


class Pulled(Struct):
    """`withdrawn` counts the earlier reviews that were since edited or deleted."""

    reviews: int = 0
    labels: int = 0
    withdrawn: int = 0
    skipped: dict[str, int] = {}
    problems: list[str] = []
