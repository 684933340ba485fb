"""Queue the mentions that need a second look: reviewers' disagreements, and a model's doubts."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from annotation.review.second_looks import asked_places, second_look_tasks
from db.corpus.export import exported_resolution
from db.corpus.layout import Proposal
from db.corpus.stored_threads import StoredThread
from db.corpus.tasks import reviewed_thread_ids, store_tasks
from db.corpus.verdicts import LabelResolver
from db.corpus.with_kb import Stores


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


def _disputes(thread: StoredThread, resolver: LabelResolver) -> list[Proposal]:
    return [
        Proposal(
            revision.id,
            *mention.span,
            "undecided",
            answers=[(who, *said) for who, said in sorted(opinions.items())],
        )
        for post in thread.posts
        for revision in post.revisions
        for mention, opinions in resolver.resolve(revision, ["review"]).disputes
    ]


def _doubted(thread: StoredThread, resolver: LabelResolver, doubt: Doubt) -> Proposal:
    post = next(post for post in thread.posts if post.id == doubt.post)
    proposal = Proposal(
        exported_resolution(resolver, post, ["review"]).revision.id,
        doubt.start,
        doubt.end,
        "undecided",
    )
    proposal.answers.append(("reviewed as", "linked" if doubt.label else "nil", doubt.label))
    proposal.answers.append((f"model, {doubt.probability:.0%} sure", "linked", doubt.predicted))
    return proposal


def queue_adjudication(stores: Stores, doubts: Sequence[Doubt] | None = None) -> int:
    """Queue the doubts, or else the disagreements. Returns how many mentions were new."""
    corpus, tasks = stores.corpus, []
    doubts_by_thread = defaultdict(list)
    for doubt in doubts or ():
        doubts_by_thread[doubt.thread].append(doubt)
    for thread in corpus.threads(reviewed_thread_ids(corpus)):
        resolver = stores.resolver(thread)
        doubted = [_doubted(thread, resolver, doubt) for doubt in doubts_by_thread[thread.id]]
        proposals = _disputes(thread, resolver) if doubts is None else doubted
        asked = asked_places(thread, answered_too=doubts is not None)
        new = (proposal for proposal in proposals if proposal.place not in asked)
        tasks += second_look_tasks(thread, resolver, "adjudication", new)
    store_tasks(corpus, tasks)
    return sum(len(task.layout.proposals) for task in tasks)
