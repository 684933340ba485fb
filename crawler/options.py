"""What to crawl, and how politely."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import date, datetime
from importlib.metadata import version

from db.datasets.splits import draw
from db.io.columns import TableOptions


@dataclass(frozen=True)
class Filters:
    """A thread must have one of `tags`. `sample` is the share that a seeded draw keeps."""

    tags: tuple[str, ...] = ()
    since: date | None = None
    until: date | None = None
    min_score: int | None = None
    min_answers: int = 0
    sample: float = 1.0
    seed: int = 0
    limit: int | None = None

    def skip_reason(
        self,
        thread_id: str,
        *,
        tags: Collection[str] | None,
        created_at: datetime | None,
        score: int | None,
        answers: int | None,
    ) -> str | None:
        """Say why a thread is not wanted. None for `tags` or `answers` leaves those unchecked."""
        wanted = {tag.casefold() for tag in self.tags}
        day = created_at.date() if created_at else None
        if wanted and tags is not None and wanted.isdisjoint(tag.casefold() for tag in tags):
            return "threads without the tag"
        if (self.since or self.until) and not (
            day and (self.since or day) <= day <= (self.until or day)
        ):
            return "threads outside the dates"
        if self.min_score is not None and (score or 0) < self.min_score:
            return "threads below the score"
        if answers is not None and answers < self.min_answers:
            return "threads with too few answers"
        if self.sample < 1 and draw(f"sample {self.seed}", thread_id) >= self.sample:
            return "threads outside the sample"
        return None


@dataclass(frozen=True, kw_only=True)
class CrawlOptions:
    filters: Filters
    site: str | None
    refresh: bool
    topic_questions: int
    user_questions: int
    contact: str | None
    delay: float
    timeout: float
    stackexchange_api: str
    stackexchange_key: str | None = field(repr=False)
    table: TableOptions = field(default_factory=TableOptions)


def user_agent(contact: str | None) -> str:
    """Name the tool and its operator, so that a site can write to them."""
    agent = f"qbuild/{version('quorael-builder')}"
    contact = " ".join((contact or "").split()).encode("ascii", "backslashreplace").decode()
    return f"{agent} ({contact})" if contact else agent
