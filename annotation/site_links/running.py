"""Link a corpus in parts. A finished part stays on disk until all are, so a run can resume."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from annotation.site_links.merging import LabelledThread, labelled_thread, merged
from db.common.files import write_text
from db.common.progress import progress
from db.common.workers import on_workers
from db.corpus.export import Privacy
from db.corpus.reading import Caps
from db.corpus.with_kb import Stores
from linker.pipeline import Pipeline, passes
from linker.processes import from_leader, is_leader, share
from linker.provenance import json_digest
from linker.results import Link

# With fewer threads, starting other processes takes longer than they save.
WORTH_WORKERS = 200


class Part(NamedTuple):
    """A batch of threads. Its `name` changes with them, their labels and the way of linking."""

    name: str
    threads: list[LabelledThread]


@dataclass
class PartLinker:
    """Links a part in any process. Each worker makes the pipeline, which `identity` names.

    `plan_workers` gives each worker's settings. Without two, it works in this process.
    """

    make_pipeline: Callable[[], Pipeline]
    identity: str
    plan_workers: Callable[[], list[dict[str, str]]]
    evidence: bool

    @cached_property
    def pipeline(self) -> Pipeline:
        return self.make_pipeline()

    def link(self, part: Part) -> tuple[str, int, str]:
        """Return the part's name, its number of threads, and its links as JSON Lines."""
        predictions: dict[str, dict[str, list[Link]]] = defaultdict(lambda: defaultdict(list))
        for threads in passes(labelled.thread for labelled in part.threads):
            for link in self.pipeline.run(threads):
                predictions[link.thread][link.post].append(link)
        links = (
            link
            for labelled in part.threads
            for link in merged(labelled, predictions[labelled.thread.id], evidence=self.evidence)
        )
        return part.name, len(part.threads), msgspec.json.Encoder().encode_lines(links).decode()


def _spread(
    linker: PartLinker, parts: Iterable[Part], threads: int
) -> Iterator[tuple[str, int, str]]:
    if threads >= WORTH_WORKERS and len(settings := linker.plan_workers()) > 1:
        return on_workers(lambda: linker.link, parts, settings)
    return share(linker.link, parts)


def link_parts(
    stores: Stores, caps: Caps, privacy: Privacy, linker: PartLinker, folder: Path
) -> tuple[list[Path], Counter[str]]:
    """Return the files that hold all the links, in order, and how much was linked."""
    ids, done = stores.corpus.thread_ids(), {path.name for path in folder.glob("*.jsonl")}
    # The dictionary learns from a sample of the corpus, so new threads can change any link.
    identity = json_digest(linker.identity, linker.evidence, ids)
    files, counts = [], Counter[str]()
    with progress("Linking threads", len(ids)) as advance:

        def waiting() -> Iterator[Part]:
            for batch in stores.corpus.thread_batches(ids):
                threads = [labelled_thread(thread, stores, caps, privacy) for thread in batch]
                part = Part(f"{json_digest(identity, threads)}.jsonl", threads)
                files.append(folder / part.name)
                counts.update(threads=len(batch), posts=sum(len(t.posts) for t in batch))
                if part.name in done:
                    counts["threads_done_before"] += len(batch)
                    advance(len(batch))
                else:
                    yield part

        # Of several machines, only the main one reads its corpus and knows which parts it has.
        parts = iter(partial(from_leader, partial(next, waiting(), None)), None)
        for name, threads, lines in _spread(linker, parts, len(ids)):
            if is_leader():
                write_text(folder / name, lines)
            advance(threads)
    return files, counts
