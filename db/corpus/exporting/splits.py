"""Give threads their split, once. A near copy joins the thread that it resembles."""

from collections.abc import Sequence

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from db.corpus.database import Corpus
from db.corpus.tables import PostRow, RevisionRow, ThreadRow
from db.datasets.splits import duplicate_groups, sketch, split_of
from db.io.batches import batched
from db.records import Split


def _sketches(session: Session, thread_ids: Sequence[str]) -> dict[str, list[int]]:
    query = select(PostRow.thread_id, RevisionRow.text).order_by(PostRow.position)
    query = query.join(RevisionRow, RevisionRow.id == PostRow.revision_id)
    sketches: dict[str, list[int]] = {}
    for batch in batched(thread_ids):
        texts: dict[str, list[str]] = {thread_id: [] for thread_id in batch}
        for thread_id, text in session.execute(query.where(PostRow.thread_id.in_(batch))):
            texts[thread_id].append(text)
        sketches |= {thread_id: sketch(posts) for thread_id, posts in texts.items()}
    return sketches


def assign_splits(corpus: Corpus, thread_ids: Sequence[str]) -> None:
    with corpus.writing() as session:
        columns = select(ThreadRow.id, ThreadRow.split, ThreadRow.sketch)
        placed = session.execute(columns.where(ThreadRow.split.is_not(None))).all()
        splits: dict[str, Split] = {row.id: row.split for row in placed}
        sketches = {row.id: row.sketch for row in placed if row.sketch is not None}
        fresh = _sketches(session, sorted({*thread_ids, *splits} - sketches.keys()))
        if not fresh:
            return
        sketches |= fresh
        # Threads that have a split come first, so that they lead their groups.
        ids = sorted(sketches, key=lambda thread_id: (thread_id not in splits, thread_id))
        leaders = duplicate_groups([sketches[thread_id] for thread_id in ids])
        for thread_id, leader in zip(ids, leaders, strict=True):
            splits.setdefault(thread_id, splits.get(ids[leader]) or split_of(thread_id))
        changes = [{"id": each, "split": splits[each], "sketch": fresh[each]} for each in fresh]
        session.execute(update(ThreadRow), changes)
