"""Gather records under keys, on disk, so that a file need be neither sorted nor small."""

import sqlite3
import weakref
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

import msgspec

from db.common.errors import ResourceError

T = TypeVar("T")


class Groups(Mapping[str, list[T]]):
    """Keys and records keep the order in which they came. Each reading gives fresh copies."""

    def __init__(self, kind: type[T]) -> None:
        self._decode = msgspec.msgpack.Decoder(kind).decode
        # SQLite makes a file for a nameless database only once it outgrows the cache.
        self._database = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._database.close)
        self._run("CREATE TABLE records (key, record)")
        self._run("CREATE INDEX by_key ON records (key)")

    def _run(self, sql: str, *values: object) -> Any:
        try:
            return self._database.execute(sql, values)
        except sqlite3.OperationalError as error:
            raise ResourceError(
                f"A temporary copy of the input could not be written ({error}). "
                "Point SQLITE_TMPDIR at a disk with room for it."
            ) from None

    def add(self, key: str, record: T) -> None:
        self._run("INSERT INTO records VALUES (?, ?)", key, msgspec.msgpack.encode(record))

    def __getitem__(self, key: str) -> list[T]:
        rows = self._run("SELECT record FROM records WHERE key = ? ORDER BY rowid", key)
        if not (records := [self._decode(record) for (record,) in rows]):
            raise KeyError(key)
        return records

    def __iter__(self) -> Iterator[str]:
        rows = self._run("SELECT key FROM records GROUP BY key ORDER BY min(rowid)")
        return (key for (key,) in rows)

    def __len__(self) -> int:
        return int(self._run("SELECT count(DISTINCT key) FROM records").fetchone()[0])
