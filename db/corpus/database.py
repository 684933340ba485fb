"""Open the corpus, and read and write it in transactions."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, Self

import msgspec
from filelock import FileLock, Timeout
from sqlalchemy import URL, Select, Table, func, make_url, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError
from sqlalchemy.orm import Session, sessionmaker

from db.common.batches import batched
from db.common.errors import BadInputError, ResourceError
from db.common.records import Candidate, LabelSource, Span
from db.common.sqlite import explain_sqlite
from db.common.times import now
from db.corpus.loading import load_threads
from db.corpus.stored_threads import Label, StoredThread
from db.corpus.tables import Base, ThreadRow
from db.migrations.engine import make_engine, migrate, sqlite_url

LOCK_WAIT_SECONDS = 5
THREADS_PER_BATCH = 100
_PUSH_LOCK = 0x7163


def mention_row(revision_id: str, span: Span) -> dict[str, Any]:
    start, end = span
    return {
        "id": f"{revision_id}:{start}:{end}",
        "revision_id": revision_id,
        "start": start,
        "end": end,
    }


def label_row(mention_id: str, label: Label) -> dict[str, Any]:
    row = msgspec.structs.asdict(label) | {"mention_id": mention_id, "created_at": now()}
    del row["id"]
    return row


def candidates_row(
    mention_id: str, source: LabelSource, candidates: Sequence[Candidate]
) -> dict[str, Any]:
    # Scores are for a ranker, and the pre-linking one has had them.
    fields = slice(None if source == "imported" else -1)
    ranked = [msgspec.structs.astuple(candidate)[fields] for candidate in candidates]
    return {"mention_id": mention_id, "source": source, "ranked": ranked}


def upsert(
    session: Session,
    row_type: type[Base],
    rows: Sequence[Mapping[str, Any]],
    *,
    update: Sequence[str] = (),
) -> None:
    """Insert rows. Where one exists already, only the columns in `update` change."""
    table = row_type.__table__
    assert isinstance(table, Table)
    dialect = sqlite if session.get_bind().dialect.name == "sqlite" else postgresql
    statement = dialect.insert(table)
    if update:
        changes = {column: statement.excluded[column] for column in update}
        statement = statement.on_conflict_do_update(index_elements=table.primary_key, set_=changes)
    else:
        statement = statement.on_conflict_do_nothing()
    if rows:
        session.connection().execute(statement, list(rows))


def _database_url(location: Path | str) -> URL:
    if isinstance(location, Path):
        location.parent.mkdir(parents=True, exist_ok=True)
        return sqlite_url(location)
    try:
        url = make_url(location)
    except (ArgumentError, ValueError):
        url = None
    if url is None or url.get_backend_name() not in ("postgres", "postgresql"):
        raise BadInputError("The `database` setting must look like postgresql://USER@HOST/NAME.")
    return url.set(drivername="postgresql+psycopg")


class Corpus:
    """A corpus in an SQLite file or at a PostgreSQL URL. It is made if it does not exist."""

    def __init__(self, location: Path | str) -> None:
        self.engine = make_engine(_database_url(location))
        self._file_lock = FileLock(f"{location}.lock") if isinstance(location, Path) else None
        try:
            migrate(self.engine, "corpus")
        except BaseException:
            self.engine.dispose()
            raise
        if self._file_lock:
            with closing(self.engine.raw_connection()) as connection:
                try:
                    connection.cursor().execute("PRAGMA journal_mode = WAL")
                except sqlite3.Error as error:
                    explain_sqlite(error, location)
                    raise
        self._writers = sessionmaker(self.engine.execution_options(writes=True))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.engine.dispose()

    def reading(self) -> Session:
        return Session(self.engine)

    def writing(self) -> AbstractContextManager[Session]:
        """Open a transaction that commits when its block ends. Writers take turns."""
        return self._writers.begin()

    @contextmanager
    def claim(self, *, across_machines: bool = False) -> Iterator[None]:
        """Keep other writing commands out. On PostgreSQL, those without the flag can share."""
        busy = ResourceError(
            "Another qbuild command is writing to this corpus. "
            "Wait until it ends, then run this one again."
        )
        if self._file_lock:
            try:
                held = self._file_lock.acquire(timeout=LOCK_WAIT_SECONDS)
            except Timeout:
                raise busy from None
            with held:
                yield
        else:
            with self.engine.begin() as connection:
                shared = func.pg_try_advisory_xact_lock_shared
                attempt = func.pg_try_advisory_xact_lock if across_machines else shared
                if not connection.scalar(select(attempt(_PUSH_LOCK))):
                    raise busy
                yield

    def ids(self, query: Select[Any]) -> list[str]:
        """Run a query for ids. They are sorted here, since databases collate differently."""
        with self.reading() as session:
            return sorted(set(session.scalars(query)))

    def threads(self, ids: Iterable[str]) -> Iterator[StoredThread]:
        """Yield threads in the order of `ids`."""
        return chain.from_iterable(self.thread_batches(ids))

    def thread_batches(self, ids: Iterable[str]) -> Iterator[list[StoredThread]]:
        for batch in batched(ids, THREADS_PER_BATCH):
            with self.reading() as session:
                threads = load_threads(session, batch)
            yield threads

    def thread_ids(self) -> list[str]:
        return self.ids(select(ThreadRow.id))
