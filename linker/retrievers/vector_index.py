"""Find the vectors nearest to others: exactly among few, and approximately among many."""

import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

from db.common.batches import batched
from db.common.errors import first_line
from db.common.files import replacing
from db.common.progress import track
from linker.inputs.comparison import Vector

logger = logging.getLogger(__name__)

Embed = Callable[[Sequence[int]], Vector]

MAX_EXACT = 300_000
# Beyond that, a vector is kept in this many bytes, in one of many lists of which a few are read.
_CODE_BYTES, _LISTS, _LISTS_READ, _TRAINING_VECTORS = 96, 1024, 48, 50_000
_BATCH = 5000


def _read(path: Path | None) -> Any:
    """The file only saves time, so one that is damaged is made again."""
    try:
        return faiss.read_index(str(path)) if path and path.exists() else None
    except RuntimeError:
        return None


def _empty(ids: NDArray[np.int64], embed: Embed) -> Any:
    width = embed(ids[:1].tolist()).shape[1]
    if len(ids) <= MAX_EXACT:
        return faiss.index_factory(width, "IDMap2,Flat", faiss.METRIC_INNER_PRODUCT)
    parts = max(size for size in range(1, _CODE_BYTES + 1) if width % size == 0)
    index = faiss.index_factory(
        width, f"IDMap2,IVF{_LISTS},PQ{parts}np", faiss.METRIC_INNER_PRODUCT
    )
    index.train(np.concatenate([embed(some) for some in _batches(ids[:_TRAINING_VECTORS])]))
    lists = faiss.extract_index_ivf(index)
    lists.nprobe = _LISTS_READ
    lists.make_direct_map()
    return index


def _batches(ids: NDArray[np.int64]) -> Iterator[list[int]]:
    batches = list(batched(ids.tolist(), _BATCH))
    return iter(track(batches, "Indexing names") if len(batches) > 1 else batches)


def _is_outworn(index: Any, stored: NDArray[np.int64], wanted: NDArray[np.int64]) -> bool:
    """Vectors are never removed, so those of former names slowly crowd the others out."""
    is_exact = faiss.try_extract_index_ivf(index) is None
    former = len(stored) - np.isin(stored, wanted, assume_unique=True).sum()
    return bool(former > len(stored) / 5) or (is_exact and len(wanted) > MAX_EXACT)


class VectorIndex:
    """Holds a vector for each of `ids`. Those that the file at `path` lacks are added to it."""

    def __init__(self, ids: Sequence[int], embed: Embed, path: Path | None) -> None:
        wanted, self._index = np.unique(ids), _read(path)
        stored = faiss.vector_to_array(self._index.id_map) if self._index else wanted[:0]
        if self._index is None or _is_outworn(self._index, stored, wanted):
            self._index, stored = _empty(wanted, embed), wanted[:0]
        missing = np.setdiff1d(wanted, stored, assume_unique=True)
        for batch in _batches(missing):
            self._index.add_with_ids(embed(batch), np.array(batch))
        if path and len(missing):
            self._write(path)

    def _write(self, path: Path) -> None:
        try:
            with replacing(path) as scratch:
                faiss.write_index(self._index, str(scratch))
        except (OSError, RuntimeError) as error:
            logger.warning(
                "%s cannot be kept (%s), so it is made each time.", path, first_line(error)
            )

    def nearest(self, queries: Vector, count: int) -> list[list[int]]:
        _, ids = self._index.search(queries, count)
        return [[number for number in row if number >= 0] for row in ids.tolist()]

    def vectors(self, ids: Sequence[int]) -> Vector:
        found: Vector = self._index.reconstruct_batch(np.array(ids, np.int64))
        return found
