"""Make tasks that ask about a few mentions of a reviewed thread, among its settled links."""

from collections import defaultdict
from collections.abc import Iterable

from annotation.review.layouts import plan_layouts, proposals_within
from annotation.review.queue import make_tasks
from db.corpus.layout import Place, Proposal
from db.corpus.stored_threads import StoredThread, Task, TaskKind
from db.corpus.verdicts import LabelResolver


def asked_places(thread: StoredThread, *, answered_too: bool = False) -> set[Place]:
    """The spans that wait for a second look."""
    tasks = (task for task in thread.tasks if task.kind != "review")
    wanted = (task for task in tasks if answered_too or not task.standing_reviews)
    return {proposal.place for task in wanted for proposal in task.layout.proposals}


def second_look_tasks(
    thread: StoredThread, resolver: LabelResolver, kind: TaskKind, proposals: Iterable[Proposal]
) -> list[Task]:
    by_revision = defaultdict(list)
    for proposal in sorted(proposals, key=lambda proposal: proposal.place):
        by_revision[proposal.revision].append(proposal)
    if not (asked := {proposal.place for own in by_revision.values() for proposal in own}):
        return []
    settled = {
        key: [
            Proposal(key, *mention.span, *opinion)
            for mention, opinion, *_ in resolver.resolve(thread.revisions[key], ["review"]).verdicts
            if opinion.state != "rejected" and (key, *mention.span) not in asked
        ]
        for key in by_revision
    }
    layouts = [layout for layout in plan_layouts(thread, by_revision) if layout.proposals]
    for layout in layouts:
        layout.settled = proposals_within(layout.segments, settled)
    return make_tasks(thread, kind, layouts)
