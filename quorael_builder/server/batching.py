"""Gather requests into batches for the one thread that uses the linker."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple, Self, TypeVar

from msgspec.structs import replace

from db.datasets.thread_parts import PART_CHARACTERS, Part, parts_of
from db.errors import ServiceError
from db.io.batches import bounded_batches
from db.records import Thread
from linker.ranking.links import Link, placed
from quorael_builder.api.linking import Linker

T = TypeVar("T")

MAX_WAITING = 256
_PARTS_PER_TURN = 32
_PASS_CHARACTERS = PART_CHARACTERS // 2
# Long enough for the clients that were just answered to send their next request.
_GATHER_SECONDS = 0.01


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


class _Answer(NamedTuple):
    links: list[Link]
    linker_number: int


class _Turn(NamedTuple):
    parts: list[Part]
    answer: "asyncio.Future[_Answer]"


def _fill_a_pass(parts: Sequence[Part]) -> bool:
    characters = sum(part.characters for part in parts)
    return len(parts) >= _PARTS_PER_TURN or characters >= _PASS_CHARACTERS


def _in_turns(threads: Sequence[Thread]) -> Iterator[list[Part]]:
    parts = (part for thread in threads for part in parts_of(thread))
    return bounded_batches(parts, lambda part: part.characters, _PASS_CHARACTERS, _PARTS_PER_TURN)


def _link_together(turns: Sequence[_Turn], linker: Linker) -> list[list[Link]]:
    """Two parts may have the same id, so for the pass each is known by its number."""
    owned = [(owner, part) for owner, turn in enumerate(turns) for part in turn.parts]
    threads = [replace(part.thread, id=str(at)) for at, (_, part) in enumerate(owned)]
    links: list[list[Link]] = [[] for _ in turns]
    for link in linker.link_threads(threads):
        owner, part = owned[int(link.thread)]
        links[owner] += placed([link], part)
    return links


class Batcher:
    """Once `is_stopping` is set, no request gets a further turn."""

    def __init__(self, worker: Worker) -> None:
        self.worker = worker
        self.is_stopping = False
        self._waiting: deque[_Turn] = deque()
        self._passes: asyncio.Task[None] | None = None

    async def link(self, threads: Sequence[Thread]) -> list[Link]:
        """Link threads with one state of the knowledge base. Cancelling this ends the work."""
        if sum(not turn.answer.done() for turn in self._waiting) >= MAX_WAITING:
            raise ServiceError("Too many requests wait. Try again.")
        answers = [await self._take_turn(parts) for parts in _in_turns(threads)]
        if len({answer.linker_number for answer in answers}) > 1:
            return await self.link(threads)
        return [link for answer in answers for link in answer.links]

    async def _take_turn(self, parts: list[Part]) -> _Answer:
        if self.is_stopping:
            raise ServiceError("The server is stopping. Send the request again when it is back.")
        turn = _Turn(parts, asyncio.Future())
        self._waiting.append(turn)
        if self._passes is None or self._passes.done():
            self._passes = asyncio.create_task(self._run_passes())
        return await turn.answer

    async def _run_passes(self) -> None:
        while self._waiting:
            await asyncio.sleep(_GATHER_SECONDS)
            turns: list[_Turn] = []
            parts: list[Part] = []
            while self._waiting and not _fill_a_pass(parts):
                if not (turn := self._waiting.popleft()).answer.cancelled():
                    turns.append(turn)
                    parts += turn.parts
            if turns:
                await self._answer(turns)

    async def _answer(self, turns: Sequence[_Turn]) -> None:
        try:
            results = await self.worker.call(partial(self._link_turns, turns))
        except Exception as error:
            # One request's fault must not fail the others.
            if len(turns) > 1:
                for turn in turns:
                    await self._answer([turn])
            elif not turns[0].answer.done():
                turns[0].answer.set_exception(error)
        else:
            for turn, answer in zip(turns, results, strict=True):
                if not turn.answer.done():
                    turn.answer.set_result(answer)

    def _link_turns(self, turns: Sequence[_Turn], linker: Linker) -> list[_Answer]:
        return [_Answer(links, self.worker.loads) for links in _link_together(turns, linker)]
