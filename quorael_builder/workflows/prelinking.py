"""Pre-link a workspace's corpus with a model, or from a file of predictions."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from annotation.prefill.predicted import PredictedDraft
from annotation.prefill.prelinking import Method
from annotation.prefill.running import prelink_corpus
from db.corpus.exporting.sampling import reviewed_threads
from db.corpus.state import LAST_DETECTOR, PRETRAINED_FOLDER
from db.corpus.stores import Stores
from db.datasets.formats.predictions import read_scores
from db.io.files import Location
from db.io.locks import watching
from linker.candidates.lists import Retriever
from linker.encoders.processes import from_main_process, is_main_process, join_processes
from linker.model.assembly import assemble, default_detector
from linker.model.loading import load_model, model_folder
from linker.model.parts import Model
from linker.pipeline import Detector, Ranker
from quorael_builder.workflows.exporting import make_export
from quorael_builder.workspace import (
    ROUND_MODEL,
    Workspace,
    asked_detector,
    caps_of,
    opened,
    pipeline_options,
)


def prelink(
    workspace: Workspace,
    detector: str | Detector | None,
    model: Location | Ranker | None,
    retrievers: Sequence[Retriever],
    threads: Sequence[str] | None,
) -> Counter[str]:
    join_processes()
    loaded, caps = load_model(model or "prior"), caps_of(workspace)
    with opened(workspace, write=is_main_process()) as stores, watching(workspace.kb_path):
        if workspace.settings.prefill.learn:
            reviewed = from_main_process(partial(reviewed_threads, stores, caps))
            loaded.memory = loaded.memory.with_threads(reviewed)
        chosen = asked_detector(workspace, detector) or default_detector(loaded, stores.kb)
        method = Method(loaded, chosen, retrievers, pipeline_options(workspace), caps)
        counts = prelink_corpus(stores, method, threads, partial(opened, workspace))
        folder = model_folder(str(model)).resolve() if loaded.card else None
        # `review next` goes on from what the user last chose.
        if is_main_process() and folder != (workspace.path / ROUND_MODEL).resolve():
            PRETRAINED_FOLDER.write(stores.corpus, str(folder) if folder else None)
            LAST_DETECTOR.write(stores.corpus, chosen if isinstance(chosen, str) else None)
    return counts


def take_predictions(
    workspace: Workspace, stores: Stores, path: Path, retrievers: Sequence[Retriever]
) -> tuple[Counter[str], Counter[str]]:
    """Return what was stored, and what was skipped."""
    export = partial(make_export, workspace, stores, ["prefill"])
    predicted = read_scores(path, lambda: export().dataset.in_memory())
    pipeline = assemble(Model(), stores.kb, pipeline_options(workspace), retrievers=retrievers)
    draft = PredictedDraft(stores, predicted, path, pipeline)
    draft.run()
    return draft.counts, draft.skipped
