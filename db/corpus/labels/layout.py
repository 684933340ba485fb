"""What a task showed, kept so that its answers can be read back whatever has changed since."""

from typing import Literal

from msgspec import Struct

from db.records import Span

# A hint is a pre-link that is only suggested: it counts as no mention unless a reviewer takes it.
LabelState = Literal["linked", "nil", "rejected", "undecided", "hint"]
# A revision, and a span of it.
Place = tuple[str, int, int]


class Segment(Struct):
    """The characters `start` to `end` of a revision, which stand at `offset` in the task.

    One that is not `open` is only context: the question, repeated above later answers.
    """

    revision: str
    start: int
    end: int
    offset: int
    open: bool = True
    heading: str = ""

    @property
    def in_task(self) -> Span:
        return self.offset, self.offset + self.end - self.start


class Proposal(Struct):
    """A span that was marked in advance, with the answer that stands if nobody changes it.

    `answers` tells an adjudicator who said what. A follow-up quotes the `typed` words, and
    `offers` pages for them. `drafted_by` is the id of the model whose pre-link it is.
    """

    revision: str
    start: int
    end: int
    state: LabelState
    entity: str | None = None
    answers: list[tuple[str, LabelState, str | None]] = []
    confidence: float = 1.0
    typed: str | None = None
    offers: list[str] = []
    drafted_by: str | None = None

    @property
    def place(self) -> Place:
        return self.revision, self.start, self.end


class Layout(Struct):
    """`settled` are links that stand already. They are shown for context, and cannot change.

    `round` is the number of the latest batch at the time when it got these proposals. `sample`
    is the digest of the file of links from which its one proposal was drawn.
    """

    segments: list[Segment]
    proposals: list[Proposal]
    settled: list[Proposal] = []
    round: int = 0
    sample: str | None = None

    @property
    def open_segments(self) -> list[Segment]:
        return [segment for segment in self.segments if segment.open]

    def span_in_task(self, place: Place) -> Span | None:
        """Find a span of a post in the task's text, if the task asks about that stretch."""
        revision, start, end = place
        for segment in self.open_segments:
            if segment.revision == revision and segment.start <= start and end <= segment.end:
                shift = segment.offset - segment.start
                return start + shift, end + shift
        return None
