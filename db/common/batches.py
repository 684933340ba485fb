"""Work through long jobs a batch at a time."""

import gc
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from typing import TypeVar

T = TypeVar("T")

OBJECTS_BETWEEN_COLLECTIONS = 100_000


def batched(items: Iterable[T], size: int = 500) -> Iterator[list[T]]:
    iterator = iter(items)
    return iter(lambda: list(islice(iterator, size)), [])


def read_ahead(batches: Iterator[T]) -> Iterator[T]:
    """Make the next batch in a thread, while the caller works on this one."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = thread.submit(next, batches, None)
            yield batch


@contextmanager
def rare_collections() -> Iterator[None]:
    """At Python's own pace, the garbage collector searches each batch many times over."""
    usual = gc.get_threshold()
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS, 1)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def bounded_batches(
    items: Iterable[T], size_of: Callable[[T], int], room: int, count: int | None = None
) -> Iterator[list[T]]:
    """Group up to `count` items whose sizes fit in `room`. A larger item stands alone."""
    batch: list[T] = []
    filled = 0
    for item in items:
        size = size_of(item)
        if batch and (filled + size > room or len(batch) == count):
            yield batch
            batch, filled = [], 0
        batch.append(item)
        filled += size
    if batch:
        yield batch
