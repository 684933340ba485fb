"""The records that every source fills. Their ids need only be unique within the site."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from db.records import PostKind, Span
from db.text.titles import Page

BYLINE = "name:"


@dataclass
class SourceUser:
    """An author. One without an `id` is credited, but has no history."""

    id: str | None
    name: str | None = None
    url: str | None = None

    @property
    def key(self) -> str | None:
        """What `forget` knows the person by, within the site."""
        return self.id or (self.name and f"{BYLINE}{self.name}")


class AuthorLink(NamedTuple):
    span: Span
    page: Page


@dataclass
class SourcePost:
    """`skipped_links` gives a reason for each link to Wikipedia that names nothing."""

    id: str
    kind: PostKind
    text: str
    author: SourceUser | None = None
    url: str | None = None
    license: str | None = None
    created_at: datetime | None = None
    score: int | None = None
    code: list[Span] = field(default_factory=list)
    links: list[AuthorLink] = field(default_factory=list)
    skipped_links: list[str] = field(default_factory=list)


@dataclass
class SourceThread:
    """`posts` starts with the question. `activity` changes whenever the thread does.

    With `is_whole`, a stored post that is not among `posts` has been deleted at the source.
    """

    site: str
    id: str
    title: str
    posts: list[SourcePost]
    topics: list[str] = field(default_factory=list)
    activity: str | None = None
    is_whole: bool = False


class Question(NamedTuple):
    """A line of a list: a thread's id and title, and its asker's `key` if the source tells it."""

    id: str
    title: str
    asker: str | None = None


@dataclass
class TopicQuestions:
    site: str
    topic: str
    questions: list[Question]


@dataclass
class UserHistory:
    site: str
    user: str
    asked: list[Question] = field(default_factory=list)
    answered: list[Question] = field(default_factory=list)


Incoming = SourceThread | TopicQuestions | UserHistory


def qualified(site: str, local_id: str) -> str:
    """Prefix an id with its site. An imported dataset has no site, and keeps its ids."""
    return f"{site}/{local_id}" if site else local_id
