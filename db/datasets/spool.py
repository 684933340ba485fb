"""Threads kept in a temporary file, for datasets that are larger than memory."""

import tempfile
import weakref
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import msgspec

from db.common.records import Dataset, Entity, Thread

_DECODER = msgspec.msgpack.Decoder(Thread)


class Spool:
    """Can be read any number of times. Each reading gives fresh copies, so changes do not last."""

    def __init__(self, threads: Iterable[Thread]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        # Closing the buffer would write it out, which fails again if the disk was full.
        weakref.finalize(self, self._file.raw.close)
        self._ends = array("q", [0])
        for thread in threads:
            self._ends.append(self._ends[-1] + self._file.write(msgspec.msgpack.encode(thread)))

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __contains__(self, thread: object) -> bool:
        return any(each == thread for each in self)

    def __iter__(self) -> Iterator[Thread]:
        for start, end in pairwise(self._ends):
            self._file.seek(start)
            yield _DECODER.decode(self._file.read(end - start))


@dataclass
class StreamedDataset:
    """A `Dataset` whose threads are only ever gone through in order."""

    name: str
    threads: Spool | list[Thread]
    entities: dict[str, Entity]
    about: dict[str, Any]

    def entity(self, title: str) -> Entity:
        return self.entities.get(title) or Entity(title, "")

    def in_memory(self) -> Dataset:
        return Dataset(self.name, list(self.threads), self.entities, self.about)


AnyDataset = Dataset | StreamedDataset
