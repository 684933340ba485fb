"""Decide which of a text's labels stand.

Sources rank as `adjudication`, `review`, `imported`, `author-link`, `prefill`. Where a reviewer
has read a text, the lower sources say nothing about it.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from db.corpus.layout import layout_of
from db.corpus.models import (
    LabelRow,
    LabelState,
    MentionRow,
    ReviewRow,
    RevisionRow,
    TaskRow,
    ThreadRow,
)
from db.records import LabelSource, Span, overlaps
from db.wikipedia import is_article

CurrentTitle = Callable[[str, int | None], str]
"""Gives today's title for a label's title and page id."""

UNREVIEWED_SOURCES: tuple[LabelSource, ...] = ("imported", "author-link", "prefill")


class Opinion(NamedTuple):
    state: LabelState
    entity: str | None = None


NOT_A_MENTION = Opinion("rejected")


class Reading(NamedTuple):
    """A stretch of a revision that one review covered."""

    task: TaskRow
    review: ReviewRow
    span: Span


class Verdict(NamedTuple):
    mention: MentionRow
    opinion: Opinion
    label: LabelRow
    reviewers: list[str]


@dataclass
class Judgement:
    """`disputes` holds the mentions on which reviewers disagree, with each one's opinion."""

    revision: RevisionRow
    verdicts: list[Verdict] = field(default_factory=list)
    disputes: list[tuple[MentionRow, dict[str, Opinion]]] = field(default_factory=list)
    held_back: Counter[str] = field(default_factory=Counter)
    reviewed: bool = False
    complete: bool = False


class Judge:
    """Judges the revisions of one thread."""

    def __init__(self, thread: ThreadRow, current_title: CurrentTitle, language: str) -> None:
        self.current_title = current_title
        self.language = language
        self.readings: dict[str, list[Reading]] = defaultdict(list)
        self.reviewers = {r.id: r.reviewer for task in thread.tasks for r in task.reviews}
        for task in thread.tasks:
            if task.kind == "review" and task.standing_reviews:
                for segment in filter(lambda each: each.open, layout_of(task).segments):
                    self.readings[segment.revision] += [
                        Reading(task, review, (segment.start, segment.end))
                        for review in task.standing_reviews
                    ]

    def opinion(self, label: LabelRow) -> Opinion:
        return Opinion(
            label.state, label.entity and self.current_title(label.entity, label.page_id)
        )

    def opinions(self, mention: MentionRow) -> dict[str, Opinion]:
        """What each reviewer who read the span made of it. Leaving it unmarked rejects it."""
        labels = {label.review_id: label for label in mention.labels if not label.withdrawn}
        return {
            review.reviewer: self.opinion(labels[review.id])
            if review.id in labels
            else NOT_A_MENTION
            for _, review, (start, end) in self.readings[mention.revision_id]
            if start <= mention.start and mention.end <= end
        }

    def judge(self, revision: RevisionRow, sources: Collection[str]) -> Judgement:
        judgement = Judgement(revision)
        read: list[Span] = []
        if "review" in sources or "adjudication" in sources:
            self._add_adjudicated(judgement)
        if "review" in sources:
            read = [reading.span for reading in self.readings[revision.id]]
            self._add_reviewed(judgement)
        judgement.reviewed = bool(read or judgement.verdicts)
        is_read = "review" in sources and bool(self.reviewers) and _covers(read, revision.text)
        is_whole = is_read or (revision.complete and "imported" in sources)
        judgement.complete = is_whole and not judgement.held_back
        for source in UNREVIEWED_SOURCES:
            if source in sources:
                self._add_unreviewed(judgement, source, read)
        judgement.verdicts.sort(key=lambda verdict: verdict.mention.span)
        return judgement

    def _add_adjudicated(self, judgement: Judgement) -> None:
        for mention in judgement.revision.mentions:
            label = mention.label_from("adjudication")
            if label and label.review_id and label.state != "undecided":
                by = [self.reviewers[label.review_id]]
                judgement.verdicts.append(Verdict(mention, self.opinion(label), label, by))

    def _add_reviewed(self, judgement: Judgement) -> None:
        decided = {verdict.mention.span for verdict in judgement.verdicts}
        kept = _kept_spans(judgement)
        for mention in judgement.revision.mentions:
            label = mention.label_from("review")
            if not label or mention.span in decided or any(overlaps(mention.span, s) for s in kept):
                continue
            opinions = {
                reviewer: opinion
                for reviewer, opinion in self.opinions(mention).items()
                if opinion.state != "undecided"
            }
            if len(distinct := set(opinions.values())) == 1:
                judgement.verdicts.append(Verdict(mention, distinct.pop(), label, sorted(opinions)))
            elif distinct:
                judgement.disputes.append((mention, opinions))
                judgement.held_back["mentions on which reviewers disagree"] += 1
            else:
                judgement.held_back["mentions that reviewers left undecided"] += 1

    def _add_unreviewed(self, judgement: Judgement, source: LabelSource, read: list[Span]) -> None:
        taken = _kept_spans(judgement)
        judged = {verdict.mention.span for verdict in judgement.verdicts}
        for mention in judgement.revision.mentions:
            label = mention.label_from(source)
            if not label or mention.span in judged or any(overlaps(mention.span, s) for s in read):
                continue
            if source == "prefill" and label.state == "rejected":
                continue
            if any(overlaps(mention.span, span) for span in taken):
                judgement.held_back["labels that overlap one from a better source"] += 1
            elif label.language not in (None, self.language):
                judgement.held_back["links to a Wikipedia in another language"] += 1
            elif source == "author-link" and not is_article(label.entity or ""):
                judgement.held_back["links to pages that are no articles"] += 1
            else:
                judgement.verdicts.append(Verdict(mention, self.opinion(label), label, []))


def _kept_spans(judgement: Judgement) -> list[Span]:
    return [each.mention.span for each in judgement.verdicts if each.opinion.state != "rejected"]


def _covers(spans: Iterable[Span], text: str) -> bool:
    reached = 0
    for start, end in sorted(spans):
        if start <= reached:
            reached = max(reached, end)
    return len(text) <= reached
