"""Link a corpus in parts. A finished part stays on disk until all are, so a run can go on."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from annotation.site_links.merging import Work, merged, work_on
from db.common.files import write_text
from db.common.progress import progress
from db.common.workers import on_workers
from db.corpus.reading import Caps
from db.corpus.with_kb import Stores
from linker.pipeline import Pipeline, passes
from linker.processes import from_leader, is_leader, share
from linker.provenance import json_digest
from linker.results import Link

# With fewer threads, starting other processes takes longer than they save.
WORTH_WORKERS = 200


class Part(NamedTuple):
    """Its `name` changes with its threads, their labels and the way of linking."""

    name: str
    works: list[Work]


@dataclass
class PartLinker:
    """It travels to the workers, and each makes its own line. `identity` stands for that line.

    `plan_workers` gives each worker's settings. Without two, it works in this process.
    """

    make_line: Callable[[], Pipeline]
    identity: str
    plan_workers: Callable[[], list[dict[str, str]]]
    evidence: bool

    @cached_property
    def line(self) -> Pipeline:
        return self.make_line()

    def link(self, part: Part) -> tuple[str, int, str]:
        """Return the part's name, its number of threads, and its links as JSON Lines."""
        guesses: dict[str, dict[str, list[Link]]] = defaultdict(lambda: defaultdict(list))
        for threads in passes(work.thread for work in part.works):
            for link in self.line.run(threads):
                guesses[link.thread][link.post].append(link)
        links = (
            link
            for work in part.works
            for link in merged(work, guesses[work.thread.id], evidence=self.evidence)
        )
        return part.name, len(part.works), msgspec.json.Encoder().encode_lines(links).decode()


def _spread(
    linker: PartLinker, parts: Iterable[Part], threads: int
) -> Iterator[tuple[str, int, str]]:
    if threads >= WORTH_WORKERS and len(settings := linker.plan_workers()) > 1:
        return on_workers(lambda: linker.link, parts, settings)
    return share(linker.link, parts)


def link_parts(
    stores: Stores, caps: Caps, linker: PartLinker, folder: Path
) -> tuple[list[Path], Counter[str]]:
    """Return the files that hold all the links, in order, and how much was linked."""
    ids, done = stores.corpus.thread_ids(), {path.name for path in folder.glob("*.jsonl")}
    files, counts = [], Counter[str]()
    with progress("Linking threads", len(ids)) as advance:

        def waiting() -> Iterator[Part]:
            for batch in stores.corpus.thread_batches(ids):
                works = [work_on(thread, stores, caps) for thread in batch]
                part = Part(f"{json_digest(linker.identity, linker.evidence, works)}.jsonl", works)
                files.append(folder / part.name)
                counts.update(threads=len(batch), posts=sum(len(t.posts) for t in batch))
                if part.name in done:
                    counts["threads_done_before"] += len(batch)
                    advance(len(batch))
                else:
                    yield part

        # Of several machines, only the leader reads its corpus and knows which parts it has.
        parts = iter(partial(from_leader, partial(next, waiting(), None)), None)
        for name, threads, lines in _spread(linker, parts, len(ids)):
            if is_leader():
                write_text(folder / name, lines)
            advance(threads)
    return files, counts
