"""Link new text with a trained model."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import msgspec

from db.dataset import read_dataset, thread_faults
from db.errors import BadInputError
from db.files import parse_json, read_jsonl, read_text, suffix_of, to_record
from db.links import Link, Ranker
from db.progress import progress
from db.records import Dataset, Mention, Post, Span, Thread, mentions_of
from linker.other_linkers import BaseScorer
from quorael_builder.api.modelling import load_ranker
from quorael_builder.api.prefill import make_detector
from quorael_builder.extras import needs
from quorael_builder.settings import overridden
from quorael_builder.workspace import Location, Workspace

if TYPE_CHECKING:
    from annotation.detectors import Detector
    from db.kb.store import KnowledgeBase


class Linker:
    """A model, or `"prior"`, ready to link.

    Mentions without candidates get them from `kb`, or else from the workspace's knowledge base.
    Given `kb`, a dataset's own candidates are replaced. `detector` finds the mentions of threads
    that come without any.
    """

    def __init__(
        self,
        model: Location,
        *,
        workspace: Workspace | None = None,
        kb: Location | None = None,
        detector: str | None = None,
        base: Location | BaseScorer | None = None,
    ) -> None:
        self._model, self._base, self._kb_path = model, base, kb
        self._workspace = workspace or Workspace()
        self._prefill = overridden(self._workspace.settings.prefill, detector=detector)
        self._ranker: Ranker | None = None
        self._resources = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._resources.close()

    @cached_property
    def _kb(self) -> "KnowledgeBase":
        from db.kb.store import KnowledgeBase

        return self._resources.enter_context(
            KnowledgeBase(Path(self._kb_path or self._workspace.kb_path))
        )

    @cached_property
    def _detector(self) -> "Detector":
        return make_detector(self._workspace, self._prefill, self._kb)

    def link_text(self, text: str, spans: Sequence[Span] = ()) -> list[Link]:
        """Link the `spans` of a text, or the mentions that the detector finds in it."""
        post = Post(
            id="text", kind="question", text=text, mentions=[Mention(*span) for span in spans]
        )
        return self.link_threads([Thread(id="text", posts=[post])])

    def link_threads(self, threads: Sequence[Thread]) -> list[Link]:
        """Link threads, using their other answers, topics and authors. They are not changed."""
        copies = msgspec.convert(msgspec.to_builtins(list(threads)), list[Thread])
        for fault in (fault for thread in copies for fault in thread_faults(thread)):
            raise BadInputError(f"{fault}. Offsets count code points, and the end is exclusive.")
        return self._link(Dataset("the input", copies, {}), detect=True)

    def link_file(self, path: Location, *, split: str = "all") -> list[Link]:
        """Link a dataset's folder, threads in .json or .jsonl, or a plain text file."""
        path = Path(path)
        if path.is_dir():
            dataset = read_dataset(path)
            dataset.threads = dataset.split(split)
            return self._link(dataset, detect=not mentions_of(dataset.threads))
        if suffix_of(path) == ".jsonl":
            return self.link_threads([thread for _, thread in read_jsonl(path, Thread)])
        if suffix_of(path) == ".json":
            return self.link_threads([to_record(parse_json(read_text(path), path), Thread, path)])
        return self.link_text(read_text(path))

    @needs()
    def _link(self, dataset: Dataset, *, detect: bool) -> list[Link]:
        self._ranker = self._ranker or load_ranker(self._model, dataset, self._base)[0]
        for thread in dataset.threads if detect else ():
            if not any(thread.mentions()):
                self._detect(thread)
        if self._kb_path or not dataset.entities:
            from db.kb.enriching import enrich

            enrich(self._kb, dataset, new_candidates=bool(self._kb_path))
        links = []
        with progress("Linking", len(mentions_of(dataset.threads))) as advance:
            for link in self._ranker.rank(dataset.threads, dataset.entities):
                links.append(link)
                advance(1)
        return links

    def _detect(self, thread: Thread) -> None:
        from annotation.detectors.spans import without

        found = self._detector.find([without(post.text, ()) for post in thread.posts])
        for post, spans in zip(thread.posts, found, strict=True):
            post.mentions = [Mention(*span) for span in spans]
