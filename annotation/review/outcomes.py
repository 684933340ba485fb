"""What the commands of review answer. Importing this needs no database library."""

from msgspec import Struct


class ListedMention(Struct):
    """`state` is linked, nil, rejected, undecided or disputed. `source` is that of its label."""

    thread: str
    post: str
    start: int
    end: int
    before: str
    text: str
    after: str
    state: str
    entities: list[str]
    source: str
    reviewers: list[str]


class Relabelled(Struct):
    """`mentions` have the labels from before. Unless it is `done`, nothing was changed."""

    count: int
    done: bool
    mentions: list[ListedMention] = []


class RoundEffort(Struct):
    """What reviewers changed in one batch's pre-links. Round 0 has those without a number."""

    round: int
    threads: int
    mentions: int
    corrections: int
    corrections_per_100: float | None
