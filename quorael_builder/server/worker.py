"""The one thread that uses the linker. It makes a new one when the knowledge base changes."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Self, TypeVar

from quorael_builder.api.linking import Linker

T = TypeVar("T")


def _version_of(linker: Linker) -> tuple[int, int] | None:
    """A build puts a new file in place, and an import writes into the old one."""
    if not linker.kb.path.exists():
        return None
    return linker.kb.path.stat().st_ino, linker.kb.query("PRAGMA data_version")[0][0]


class Worker:
    """`loads` counts the linkers made so far."""

    def __init__(self, make_linker: Callable[[], Linker]) -> None:
        self.loads = 0
        self._make_linker = make_linker
        self._linker: Linker | None = None
        self._version: tuple[int, int] | None = None
        self._resources = ExitStack()
        self._thread = ThreadPoolExecutor(1)

    def __enter__(self) -> Self:
        with ExitStack() as on_failure:
            on_failure.push(self)
            # Whatever is wrong with the model or the detector shows now, and not in a request.
            self._run(lambda linker: linker.link_text("Ready."))
            on_failure.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        # Closing a database that another thread reads would crash the process.
        self._thread.submit(self._resources.close)
        self._thread.shutdown()

    async def call(self, work: Callable[[Linker], T]) -> T:
        """Run anything that uses the linker or its knowledge base."""
        return await asyncio.wrap_future(self._thread.submit(self._run, work))

    def _current(self) -> Linker:
        if self._linker is None or _version_of(self._linker) != self._version:
            self._linker = None
            self._resources.close()
            linker = self._resources.enter_context(self._make_linker())
            linker.writes_cache = False
            self._version, self._linker = _version_of(linker), linker
            self.loads += 1
        return self._linker

    def _run(self, work: Callable[[Linker], T]) -> T:
        while True:
            linker = self._current()
            result = work(linker)
            if _version_of(linker) == self._version:
                return result
