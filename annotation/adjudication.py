"""Queue the mentions that need a second look: reviewers' disagreements, and a model's doubts."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from sqlalchemy import select

from annotation.layouts import plan_layouts
from annotation.queue import add_tasks, task_rows
from db.corpus.catalogue import Catalogue
from db.corpus.export import best_judgement
from db.corpus.layout import Proposal, layout_of
from db.corpus.models import ReviewRow, TaskRow, ThreadRow
from db.corpus.verdicts import Judge


class Doubt(Struct):
    """A reviewed label that a model, trained without its thread, confidently contradicts."""

    thread: str
    post: str
    start: int
    end: int
    text: str
    label: str | None
    predicted: str
    probability: float


def _disputes(thread: ThreadRow, judge: Judge) -> list[Proposal]:
    return [
        Proposal(
            revision.id,
            *mention.span,
            "undecided",
            answers=[(who, *said) for who, said in sorted(opinions.items())],
        )
        for post in thread.posts
        for revision in post.revisions
        for mention, opinions in judge.judge(revision, ["review"]).disputes
    ]


def _doubted(thread: ThreadRow, judge: Judge, doubt: Doubt) -> Proposal:
    post = next(post for post in thread.posts if post.id == doubt.post)
    proposal = Proposal(
        best_judgement(judge, post, ["review"]).revision.id, doubt.start, doubt.end, "undecided"
    )
    proposal.answers.append(("reviewed as", "linked" if doubt.label else "nil", doubt.label))
    proposal.answers.append((f"model, {doubt.probability:.0%} sure", "linked", doubt.predicted))
    return proposal


def _tasks(thread: ThreadRow, proposals: Sequence[Proposal]) -> list[dict[str, Any]]:
    sent = {
        p.place
        for task in thread.tasks
        if task.kind == "adjudication"
        for p in layout_of(task).proposals
    }
    by_revision = defaultdict(list)
    for proposal in sorted(proposals, key=lambda each: each.place):
        if proposal.place not in sent:
            by_revision[proposal.revision].append(proposal)
    layouts = [layout for layout in plan_layouts(thread, by_revision) if layout.proposals]
    return task_rows(thread.id, "adjudication", layouts)


def queue_adjudication(catalogue: Catalogue, doubts: Sequence[Doubt] | None = None) -> int:
    """Queue the doubts, or else the disagreements. Returns how many mentions were new."""
    corpus, rows = catalogue.corpus, []
    doubts_by_thread = defaultdict(list)
    for doubt in doubts or ():
        doubts_by_thread[doubt.thread].append(doubt)
    reviewed = corpus.ids(select(TaskRow.thread_id).join(ReviewRow))
    for threads in corpus.threads(reviewed):
        for thread in threads:
            judge = catalogue.judge(thread)
            doubted = [_doubted(thread, judge, doubt) for doubt in doubts_by_thread[thread.id]]
            rows += _tasks(thread, _disputes(thread, judge) if doubts is None else doubted)
    with corpus.writing() as session:
        add_tasks(session, rows)
    return sum(len(row["layout"]["proposals"]) for row in rows)
