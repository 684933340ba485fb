"""Choose the threads to review next, and record their tasks before anything is sent."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Literal

import msgspec
from sqlalchemy import func, select, update
from sqlalchemy.orm import Session

from annotation.layouts import plan_layouts, proposals_for
from db.corpus.catalogue import Catalogue
from db.corpus.layout import Layout, layout_of
from db.corpus.models import (
    LabelRow,
    MentionRow,
    PostRow,
    RevisionRow,
    TaskKind,
    TaskRow,
    ThreadRow,
)
from db.corpus.store import Corpus, digest, remember, upsert
from db.errors import MissingStepError
from db.progress import progress
from db.splits import draw

Order = Literal["random", "uncertain"]

# Set while a batch is on its way, so that a killed push finishes it and starts no second one.
UNSENT_BATCH = "unsent batch"


@dataclass(frozen=True)
class Batch:
    """`overlap` and `blind` are shares of the threads. The blind ones are among the overlap."""

    limit: int | None = None
    order: Order = "random"
    overlap: float = 0.0
    blind: float = 0.0


def require_prefilled(corpus: Corpus) -> None:
    if not corpus.ids(select(RevisionRow.id).where(RevisionRow.prefilled.is_not(None)).limit(1)):
        raise MissingStepError("No thread is pre-linked yet. Run `qbuild prefill` first.")


def _uncertainty(corpus: Corpus) -> dict[str, float]:
    """The share of each thread's pre-links expected to be wrong, shrunk for short threads."""
    query = (
        select(RevisionRow.thread_id, LabelRow.confidence)
        .join(MentionRow, RevisionRow.mentions)
        .join(LabelRow)
    )
    query = query.where(
        LabelRow.source == "prefill", ~LabelRow.withdrawn, LabelRow.state == "linked"
    )
    doubts: dict[str, list[float]] = {}
    with corpus.reading() as session:
        for thread_id, confidence in session.execute(query):
            doubts.setdefault(thread_id, [0.0]).append(1 - (confidence or 0))
    return {thread_id: fmean(values) for thread_id, values in doubts.items()}


def _waiting(corpus: Corpus, order: Order) -> list[tuple[str, Order]]:
    """List the threads never queued, in order, each with how it earned its place."""
    is_prefilled = ThreadRow.id.in_(
        select(RevisionRow.thread_id).where(RevisionRow.prefilled.is_not(None))
    )
    query = select(ThreadRow.id, ThreadRow.split).where(is_prefilled)
    with corpus.reading() as session:
        rows = session.execute(query.where(~ThreadRow.tasks.any(TaskRow.kind == "review"))).all()
    shuffled = sorted(rows, key=lambda row: draw("review", row.id))
    if order == "random":
        return [(row.id, "random") for row in shuffled]
    # Dev and test threads keep their random places; only the training threads' are refilled.
    doubt = _uncertainty(corpus)
    training = iter(
        sorted((r.id for r in shuffled if r.split == "train"), key=lambda each: -doubt.get(each, 0))
    )
    return [
        (next(training), "uncertain") if r.split == "train" else (r.id, "random") for r in shuffled
    ]


def _grown(corpus: Corpus) -> list[str]:
    """List the queued threads that have since got a new answer or a new text."""
    query = select(PostRow.thread_id, PostRow.revision_id).join(
        RevisionRow, RevisionRow.id == PostRow.revision_id
    )
    query = query.where(RevisionRow.prefilled.is_not(None), RevisionRow.text != "")
    with corpus.reading() as session:
        tasks = session.execute(
            select(TaskRow.thread_id, TaskRow.layout).where(TaskRow.kind == "review")
        ).all()
        queued = {task.thread_id for task in tasks}
        covered = {s["revision"] for task in tasks for s in task.layout["segments"] if s["open"]}
        return sorted(
            {row[0] for row in session.execute(query) if row[0] in queued and row[1] not in covered}
        )


def task_rows(
    thread_id: str,
    kind: TaskKind,
    layouts: Iterable[Layout],
    *,
    reviewers: int = 1,
    blind: bool = False,
) -> list[dict[str, Any]]:
    rows = []
    for layout in layouts:
        # A text is reviewed once, but may be adjudicated for one dispute after another.
        places = [proposal.place for proposal in layout.proposals] if kind == "adjudication" else []
        key = digest(
            kind, [(s.revision, s.start, s.end) for s in layout.segments if s.open], places
        )
        facts = {"thread_id": thread_id, "kind": kind, "reviewers": reviewers, "blind": blind}
        rows.append({"key": key, "layout": msgspec.to_builtins(layout), **facts})
    return rows


def add_tasks(session: Session, rows: Sequence[dict[str, Any]]) -> None:
    last = session.scalar(select(func.max(TaskRow.queue_position))) or 0
    upsert(
        session, TaskRow, [row | {"queue_position": at} for at, row in enumerate(rows, last + 1)]
    )


def prelink_method(thread: ThreadRow) -> str:
    labels = (m.label_from("prefill") for post in thread.posts for m in post.revision.mentions)
    methods = {thread.prelinked, *(label.method for label in labels if label)}
    return next((method for method in ("model", "learned") if method in methods), "dictionary")


def _lots(thread_ids: Iterable[str]) -> dict[str, float]:
    """Space threads evenly over [0, 1) in random order, so that a share of them is exact."""
    shuffled = sorted(thread_ids, key=lambda each: draw("overlap", each))
    # The random shift rounds fairly, also in batches too small to hold the share.
    shift = draw("rounding", "".join(shuffled))
    return {each: (rank + shift) / len(shuffled) for rank, each in enumerate(shuffled)}


def _thread_tasks(
    catalogue: Catalogue, thread: ThreadRow, batch: Batch, lots: dict[str, float]
) -> list[dict[str, Any]]:
    earlier = [task for task in thread.tasks if task.kind == "review"]
    if earlier:
        reviewers, blind = earlier[0].reviewers, earlier[0].blind
    else:
        lot = lots[thread.id]
        reviewers, blind = 1 + (lot < max(batch.overlap, batch.blind)), lot < batch.blind
    covered = {s.revision for task in earlier for s in layout_of(task).segments if s.open}
    judge = catalogue.judge(thread)
    revisions = [post.revision for post in thread.posts if post.revision_id not in covered]
    proposals = {
        each.id: proposals_for(judge, each, blind=blind) for each in revisions if each.prefilled
    }
    return task_rows(
        thread.id, "review", plan_layouts(thread, proposals), reviewers=reviewers, blind=blind
    )


def queue_threads(catalogue: Catalogue, batch: Batch) -> int:
    """Queue a batch in one transaction, and return how many threads it has."""
    corpus = catalogue.corpus
    if unsent := corpus.recall(UNSENT_BATCH):
        return int(unsent)
    chosen = dict(_waiting(corpus, batch.order)[: batch.limit])
    ids, lots = [*_grown(corpus), *chosen], _lots(chosen)
    rows, changes = [], []
    with progress("Choosing threads", len(ids)) as advance:
        for threads in corpus.threads(ids):
            for thread in threads:
                rows += _thread_tasks(catalogue, thread, batch, lots)
                how = thread.chosen or chosen.get(thread.id)
                changes.append(
                    {"id": thread.id, "chosen": how, "prelinked": prelink_method(thread)}
                )
            advance(len(threads))
    if changes:
        with corpus.writing() as session:
            add_tasks(session, rows)
            session.execute(update(ThreadRow), changes)
            remember(session, UNSENT_BATCH, len(ids))
    return len(ids)
