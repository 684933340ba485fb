"""Find the threads that hold a name or a label, and store or withdraw a decision on many."""

from collections.abc import Callable, Iterable

from msgspec.structs import replace
from sqlalchemy import ColumnElement, func, select, update

from db.common.names import name_key
from db.common.times import now
from db.corpus.database import Corpus, label_row, upsert
from db.corpus.stored_threads import RELABELLING, Label
from db.corpus.tables import PIN_COLUMNS, LabelRow, MentionRow, RevisionRow
from db.kb.pins import Pin


def threads_with_name(corpus: Corpus, name: str) -> list[str]:
    length = MentionRow.end - MentionRow.start
    words = func.substr(RevisionRow.text, MentionRow.start + 1, length)
    query = select(RevisionRow.thread_id, words).join_from(RevisionRow, MentionRow).distinct()
    with corpus.reading() as session:
        key, rows = name_key(name), session.execute(query)
        return sorted({thread_id for thread_id, spelled in rows if name_key(spelled) == key})


def _threads_labelled(corpus: Corpus, wanted: ColumnElement[bool]) -> list[str]:
    query = select(RevisionRow.thread_id).join(MentionRow).join(LabelRow).distinct()
    return corpus.ids(query.where(~LabelRow.withdrawn, wanted))


def threads_with_state(corpus: Corpus, *states: str) -> list[str]:
    return _threads_labelled(corpus, LabelRow.state.in_(states))


def threads_with_entity(corpus: Corpus, is_wanted: Callable[[Pin], bool]) -> list[str]:
    """A label may still have a former title of its entity, so each distinct one is asked about."""
    query = select(*PIN_COLUMNS).distinct().where(LabelRow.state == "linked")
    with corpus.reading() as session:
        pins = [Pin(*row) for row in session.execute(query)]
    titles = {pin.title for pin in pins if is_wanted(pin)}
    return _threads_labelled(corpus, LabelRow.entity.in_(titles))


def store_relabelling(corpus: Corpus, labels: Iterable[tuple[str, Label]]) -> None:
    """Give the mentions with these ids their new labels, all or none."""
    method = RELABELLING + now().isoformat(timespec="microseconds")
    rows = [label_row(mention_id, replace(label, method=method)) for mention_id, label in labels]
    with corpus.writing() as session:
        upsert(session, LabelRow, rows)


def withdraw_last_relabelling(corpus: Corpus, *, is_meant: bool) -> int:
    """Count the labels of the latest one that stands. They are withdrawn if it `is_meant`."""
    stands = LabelRow.method.startswith(RELABELLING) & ~LabelRow.withdrawn
    with corpus.writing() as session:
        latest = session.scalar(select(func.max(LabelRow.method)).where(stands))
        is_latest = stands & (LabelRow.method == latest)
        count = session.scalar(select(func.count()).where(is_latest)) or 0
        if is_meant:
            session.execute(update(LabelRow).where(is_latest).values(withdrawn=True))
    return count
