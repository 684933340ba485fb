"""Find and pre-link mentions, or take another system's draft."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from annotation.outcomes import Prefilled
from db.common.errors import BadInputError
from db.common.files import Location
from linker.candidates import Retriever
from linker.pipeline import Detector, Ranker
from linker.processes import is_leader
from quorael_builder.extras import needs
from quorael_builder.workspace import Workspace, caps_of, opened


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
    from db.corpus.prelinks import has_prelinks
    from quorael_builder.prelinking import prelink, take_predictions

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
            counts, skipped = take_predictions(workspace, stores, Path(predictions), retrievers)
    if not (predictions or asks_llm_alone):
        counts = prelink(workspace, detector, model, retrievers, threads)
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
