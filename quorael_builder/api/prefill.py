"""Find and pre-link mentions, or take another system's draft."""

import os
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from msgspec import Struct

from db.common.errors import BadInputError
from db.datasets.formats.predictions import read_scores
from linker.candidates import Retriever
from linker.model.assembly import assemble, default_detector
from linker.model.loading import load_model, model_folder
from linker.model.parts import Model
from linker.pipeline import Detector, Ranker
from linker.processes import from_leader, is_leader, join_processes
from quorael_builder.api.datasets import make_export
from quorael_builder.api.options import ROUND_MODEL, asked_detector, line_options
from quorael_builder.extras import needs
from quorael_builder.workspace import Location, Workspace, caps_of, opened


class Prefilled(Struct):
    """Posts are left alone if they were reviewed, or if nothing has changed since the last run."""

    threads: int = 0
    mentions: int = 0
    mentions_without_candidates: int = 0
    hints: int = 0
    posts_left_alone: int = 0
    llm_requests: int = 0
    llm_links: int = 0
    skipped: dict[str, int] = {}


def _prelink(
    workspace: Workspace,
    detector: str | Detector | None,
    model: Location | Ranker | None,
    retrievers: Sequence[Retriever],
    threads: Sequence[str] | None,
) -> Counter[str]:
    from annotation.prefill.prelinking import Method
    from annotation.prefill.running import prelink_corpus
    from db.corpus.sampling import reviewed_threads
    from db.corpus.state import LAST_DETECTOR, PRETRAINED_FOLDER

    join_processes()
    loaded, caps = load_model(model or "prior"), caps_of(workspace)
    with opened(workspace, write=is_leader()) as stores:
        if workspace.settings.prefill.learn:
            reviewed = from_leader(partial(reviewed_threads, stores, caps))
            loaded.memory = loaded.memory.with_threads(reviewed)
        chosen = asked_detector(workspace, detector) or default_detector(loaded, stores.kb)
        method = Method(loaded, chosen, retrievers, line_options(workspace), caps)
        counts = prelink_corpus(stores, method, threads, partial(opened, workspace))
        folder = model_folder(str(model)).resolve() if loaded.card else None
        # `review next` goes on from what the user last chose.
        if is_leader() and folder != (workspace.path / ROUND_MODEL).resolve():
            PRETRAINED_FOLDER.write(stores.corpus, str(folder) if folder else None)
            LAST_DETECTOR.write(stores.corpus, chosen if isinstance(chosen, str) else None)
    return counts


@needs("store")
def prefill(
    workspace: Workspace,
    *,
    detector: str | Detector | None = None,
    model: Location | Ranker | None = None,
    retrievers: Sequence[Retriever] = (),
    threads: Sequence[str] | None = None,
    predictions: Location | None = None,
    llm: str | None = None,
    llm_model: str | None = None,
    llm_below: float | None = None,
    llm_limit: int | None = None,
) -> Prefilled:
    """Pre-link every post that nobody has reviewed, or those of the `threads` with these ids.

    `predictions` is a file that takes the place of detector and model. `llm` is a chat server's
    address; given alone, it chooses among the candidates of the pre-links that are there. Only
    this argument names a server, so that no setting can send posts anywhere.
    """
    from annotation.prefill.predicted import PredictedDraft
    from db.corpus.prelinks import has_prelinks

    settings, counts, skipped = workspace.settings.prefill, Counter[str](), Counter[str]()
    if not llm and (llm_model or llm_below is not None or llm_limit is not None):
        raise BadInputError("--llm-model, --llm-below and --llm-limit need --llm URL.")
    if not (llm_model := llm_model or settings.llm_model or "") and llm:
        raise BadInputError("Name the model that the server is to use, with --llm-model.")
    if predictions and (detector or model):
        raise BadInputError("--predictions has spans and links. Leave out --detector and --model.")
    with opened(workspace, write=bool(predictions)) as stores:
        asks_llm_alone = llm and not (detector or model) and has_prelinks(stores.corpus)
        if predictions:
            export = partial(make_export, workspace, stores, ["prefill"])
            predicted = read_scores(Path(predictions), lambda: export().dataset.in_memory())
            line = assemble(Model(), stores.kb, line_options(workspace), retrievers=retrievers)
            draft = PredictedDraft(stores, predicted, Path(predictions), line)
            draft.run()
            counts, skipped = draft.counts, draft.skipped
    if not (predictions or asks_llm_alone):
        counts = _prelink(workspace, detector, model, retrievers, threads)
    if llm and is_leader():
        with needs("review"):
            from annotation.prefill.chat import chatting
            from annotation.prefill.llm import LlmDraft
        key = os.environ.get("QBUILD_LLM_KEY", "").strip()
        with (
            chatting(llm, llm_model, key, settings.llm_timeout) as chat,
            opened(workspace, write=True) as stores,
        ):
            asker = LlmDraft(stores, chat, caps_of(workspace), llm_below)
            asker.run(stores.corpus.thread_ids() if threads is None else threads, llm_limit)
        counts, skipped = counts + asker.counts, skipped + asker.skipped
    return Prefilled(**counts, skipped=dict(+skipped))
