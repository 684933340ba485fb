"""Link new text with a trained model."""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path
from typing import Self

from annotation.outcomes import LinkedCorpus
from db.common.columns import TableOptions
from db.common.files import Location
from db.common.locks import watch
from db.common.records import Span, Thread, text_thread
from db.datasets.inputs import read_lines_of_threads
from db.datasets.native import checked, is_dataset, stream_dataset
from db.kb.store import KnowledgeBase
from linker.candidates import Retriever
from linker.inputs.chunks import BaseScorer
from linker.model.assembly import assemble
from linker.model.loading import load_model
from linker.model.parts import Model
from linker.pipeline import Detector, Pipeline, Ranker, lacks_candidates
from linker.processes import join_processes, share
from linker.results import Link
from quorael_builder.choices import asked_detector, line_options, optional_kb
from quorael_builder.extras import needs
from quorael_builder.inputs import read_input
from quorael_builder.workspace import Workspace


class Linker:
    """A model's folder, `"prior"` or a `Ranker`, ready to link.

    Mentions without candidates get them from `kb`, or else from the workspace's knowledge base.
    Given `kb`, a dataset's own candidates are replaced. `detector` finds the mentions of threads
    that come without any; the default is the model's own. `retrievers` add further candidates.
    """

    writes_cache = True

    def __init__(
        self,
        model: Location | Ranker,
        *,
        workspace: Workspace | None = None,
        kb: Location | None = None,
        detector: str | Detector | None = None,
        retrievers: Sequence[Retriever] = (),
        base: Location | BaseScorer | None = None,
    ) -> None:
        self._name, self._base, self._kb_path = model, base, kb
        self._workspace = workspace or Workspace()
        self._detector = asked_detector(self._workspace, detector)
        options = line_options(self._workspace)
        self._assemble = partial(assemble, options=options, retrievers=retrievers)
        self._resources = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._resources.close()

    @cached_property
    def kb(self) -> KnowledgeBase:
        opening = optional_kb(self._workspace, self._kb_path or self._workspace.kb_path)
        kb = self._resources.enter_context(opening)
        assert kb
        return kb

    @cached_property
    def _model(self) -> Model:
        model = load_model(self._name, None, self._base)
        if not self.writes_cache:
            model.keep_nothing()
        return model

    @cached_property
    @needs()
    def pipeline(self) -> Pipeline:
        """The pipeline for raw text."""
        card = self._model.card.detector if self._model.card else None
        is_missing = not (self._kb_path or self._workspace.kb_path.exists())
        kb = None if card and not card.uses_knowledge_base and is_missing else self.kb
        return self._assemble(self._model, kb, detector=self._detector)

    def link_text(self, text: str, spans: Sequence[Span] = ()) -> list[Link]:
        """Link the `spans` of a text, or the mentions that the detector finds in it."""
        return self.link_threads([text_thread(text, spans)])

    def link_threads(self, threads: Sequence[Thread]) -> list[Link]:
        """Link threads, using their other answers, topics and authors. They are not changed."""
        copies = checked(("the input", copy.deepcopy(thread)) for thread in threads)
        with needs():
            return list(self.pipeline.stream(self._as_asked(copies)))

    def link_file(
        self,
        path: Location,
        *,
        split: str = "all",
        columns: Mapping[str, str] | None = None,
        encoding: str | None = None,
    ) -> list[Link]:
        """Link a dataset's folder, a file of threads or of posts, or a plain text file."""
        return list(self.stream_file(path, split=split, columns=columns, encoding=encoding))

    def stream_file(
        self,
        path: Location,
        *,
        split: str = "all",
        columns: Mapping[str, str] | None = None,
        encoding: str | None = None,
    ) -> Iterator[Link]:
        """Yield the links of `link_file`, holding only a few threads in memory.

        Under `accelerate launch`, the processes share the work, and each gets every link.
        """
        with needs():
            join_processes()
            if is_dataset(Path(path)):
                pipeline, threads = self._for_dataset(Path(path), split)
            else:
                table = TableOptions(columns or {}, encoding)
                pipeline, threads = (
                    self.pipeline,
                    checked(read_input(Path(path), self._workspace, table)),
                )
            require_same_kb = watch(self.kb.path) if "kb" in vars(self) else lambda: None
            for link in pipeline.stream(self._as_asked(threads), share):
                require_same_kb()
                yield link

    def stream_lines(self, lines: Iterable[str], source: str) -> Iterator[list[Link]]:
        """Link JSON Lines of threads or of `{"text": …}`, answering each as soon as it is read."""
        for placed in read_lines_of_threads(lines, source):
            yield self.link_threads(list(checked([placed])))

    def _for_dataset(self, folder: Path, split: str) -> tuple[Pipeline, Iterator[Thread]]:
        """A dataset that has spans needs no detector, and one with candidates no knowledge base."""
        dataset = stream_dataset(folder)

        def threads() -> Iterator[Thread]:
            return (thread for thread in dataset.threads if split in ("all", thread.split))

        reads_file = self._base or (
            not isinstance(self._name, Ranker) and Path(self._name).is_file()
        )
        model = (
            load_model(self._name, dataset.in_memory(), self._base) if reads_file else self._model
        )
        has_spans = any(thread.names() for thread in threads())
        kb = self.kb if self._kb_path or lacks_candidates(threads()) else None
        detector = "none" if has_spans else self._detector
        return self._assemble(model, kb, detector=detector, entities=dataset.entities), threads()

    def _as_asked(self, threads: Iterable[Thread]) -> Iterator[Thread]:
        for thread in threads:
            for _, mention in thread.mentions() if self._kb_path else ():
                mention.candidates = []
            yield thread


def _pipeline(workspace: Workspace, model: str, detector: str | None) -> Pipeline:
    return Linker(model, workspace=workspace, detector=detector).pipeline


@needs("store")
def link_corpus(
    workspace: Workspace,
    model: Location,
    out: Location | None = None,
    *,
    detector: str | None = None,
    evidence: bool = False,
) -> LinkedCorpus:
    """Link every post into a `.jsonl` or `.parquet` file. It resumes where a killed run stopped.

    Reviewed and imported labels, and the authors' own links, stand in place of the model's
    predictions. `evidence` adds the other candidates and the texts that were read.
    """
    from quorael_builder.site_linking import link_site

    target = Path(out or workspace.path / "links.jsonl")
    make_pipeline = partial(_pipeline, workspace, str(model), detector)
    return link_site(workspace, str(model), target, detector, make_pipeline, evidence=evidence)
