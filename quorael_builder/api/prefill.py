"""Find and pre-link mentions."""

import logging
import os
import secrets
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from db.common.batches import batched
from db.common.errors import BadInputError, MissingStepError
from db.common.progress import progress
from linker.detectors import DETECTORS, NoDetector
from linker.detectors.dictionary import DictionaryDetector
from linker.pipeline import Detector, Pipeline, Ranker, Retriever
from linker.rankers.prior import PriorRanker
from linker.retrievers import kb_retrievers
from linker.team import is_leader, join_team, share, wait_for_team
from linker.training.hub import model_folder
from quorael_builder.api.drafts import Drafted, ask_llm, llm_choice, take_predictions
from quorael_builder.api.parts import (
    asked_detector,
    default_detector,
    detector_options,
    has_detector,
    load_ranker,
    make_detector,
)
from quorael_builder.extras import needs
from quorael_builder.workspace import Location, Workspace, caps_of, opened

if TYPE_CHECKING:
    from annotation.prefill.prelinking import Method, Prefiller
    from db.corpus.prelinks import PrelinkedText
    from db.corpus.with_kb import Stores

logger = logging.getLogger(__name__)

# A phrase that is a link this much less often than the dictionary asks for is still worth a hint.
_HINT_FACTOR = 0.4
# With fewer threads, starting other processes takes longer than they save.
_WORTH_WORKERS = 500
# What a worker opens stays open until it ends.
_WORKER_RESOURCES = ExitStack()


class Prefilled(Struct):
    """Posts are left alone if they were reviewed, or if nothing has changed since the last run."""

    threads: int = 0
    mentions: int = 0
    mentions_without_candidates: int = 0
    hints: int = 0
    names_that_reviewers_reject: int = 0
    posts_left_alone: int = 0
    llm_requests: int = 0
    llm_links: int = 0
    skipped: dict[str, int] = {}


def _identity(part: object) -> str:
    """A caller's own part may say when it changes. If it does not, everything is redone."""
    return str(getattr(part, "identity", None) or secrets.token_hex())


def _method_name(ranker: Ranker) -> str:
    if isinstance(ranker, PriorRanker):
        return "dictionary"
    return "pretrained" if getattr(getattr(ranker, "card", None), "pretrained", False) else "model"


def pretrained_model(stores: "Stores") -> str | None:
    """The folder of the pretrained model that last pre-linked this corpus, if it is still there."""
    folder: str | None = stores.corpus.recall("pretrained")
    return folder if folder and Path(folder).is_dir() else None


class _Methods:
    def __init__(
        self, workspace: Workspace, stores: "Stores", retrievers: Sequence[Retriever]
    ) -> None:
        self.workspace, self.stores = workspace, stores
        self.retrievers = [*kb_retrievers(stores.kb, typos=workspace.settings.typos), *retrievers]

    def make(self, name: str, chosen: str | Detector, ranker: Ranker) -> "Method":
        from annotation.prefill.prelinking import Method
        from db.corpus.database import digest

        finder: Detector = NoDetector()
        kb, hinter = self.stores.kb, None
        if chosen != "none":
            if kb is None:
                raise MissingStepError(
                    f"There is no knowledge base at {self.workspace.kb_path}. Run `qbuild kb build "
                    "simplewiki` or `qbuild kb import FILE` first. For an imported dataset that "
                    "has its own candidates, use `--detector none`."
                )
            finder = make_detector(self.workspace, chosen, kb, ranker)
            if isinstance(finder, DictionaryDetector):
                hinter = finder.weakened(_HINT_FACTOR)
            else:
                hinter = DictionaryDetector(kb, detector_options(self.workspace))
        signature = digest(kb and kb.info(), *map(_identity, (finder, ranker, *self.retrievers)))
        line = Pipeline(finder, self.retrievers, self.stores.entities, ranker)
        return Method(name, signature, line, hinter)

    def unreviewed(self, chosen: str | Detector) -> "Method":
        """What stands in for a trained model on the dev and test threads."""
        if folder := pretrained_model(self.stores):
            first = load_ranker(folder)
            if chosen != "model" or has_detector(first):
                return self.make("pretrained", chosen, first)
        if chosen == "model":
            last = self.stores.corpus.recall("detector")
            chosen = last if last in DETECTORS else "dictionary"
        return self.make("dictionary", chosen, PriorRanker())


def _prefiller(
    workspace: Workspace,
    stores: "Stores",
    chosen: str | Detector,
    ranker: Ranker,
    retrievers: Sequence[Retriever],
) -> "Prefiller":
    from annotation.prefill.feedback import Feedback
    from annotation.prefill.prelinking import Prefiller

    methods, name = _Methods(workspace, stores, retrievers), _method_name(ranker)
    method = methods.make(name, chosen, ranker)
    plain = methods.unreviewed(chosen) if name == "model" else method
    feedback = Feedback.collect(stores) if workspace.settings.prefill.learn else Feedback()
    informed = method.informed_by(feedback) if feedback.identity else method
    return Prefiller(stores, plain, informed, caps_of(workspace))


def _dictionary_worker(
    workspace: Workspace,
) -> "Callable[[list[str]], tuple[list[PrelinkedText], Counter[str]]]":
    stores = _WORKER_RESOURCES.enter_context(opened(workspace))
    return _prefiller(workspace, stores, "dictionary", PriorRanker(), ()).prelink


def _remember(stores: "Stores", chosen: str | Detector, model: object, ranker: Ranker) -> None:
    """Note what `review next`, and the dev and test threads of a later model, go on with."""
    is_trained = _method_name(ranker) == "model"
    if not is_trained:
        is_stored = isinstance(model, str | os.PathLike) and _method_name(ranker) == "pretrained"
        folder = model_folder(str(model)).resolve() if is_stored else None
        stores.corpus.remember("pretrained", folder and str(folder))
    if chosen != "model" or not is_trained:
        stores.corpus.remember("detector", chosen if isinstance(chosen, str) else None)


def _prelink(
    workspace: Workspace,
    detector: str | Detector | None,
    model: Location | Ranker | None,
    retrievers: Sequence[Retriever],
    threads: Sequence[str] | None,
) -> Drafted:
    from db.common.workers import on_every_core
    from db.corpus.database import THREADS_PER_BATCH
    from db.corpus.prelinks import store_prelinks
    from db.corpus.splitting import assign_splits

    join_team()
    asked, ranker = asked_detector(workspace, detector), load_ranker(model or "prior")
    chosen, counts = asked or default_detector(ranker), Counter[str]()
    with opened(workspace, write=is_leader()) as stores:
        corpus, own = stores.corpus, _prefiller(workspace, stores, chosen, ranker, retrievers)
        ids = corpus.thread_ids() if threads is None else threads
        if is_leader():
            assign_splits(corpus, ids)
            stores.pin_labels()
        wait_for_team()
        batches = list(batched(ids, THREADS_PER_BATCH))
        # A network uses every core by itself.
        if chosen == "dictionary" and not (model or retrievers) and len(ids) >= _WORTH_WORKERS:
            results = on_every_core(partial(_dictionary_worker, workspace), batches)
        else:
            results = share(own.prelink, batches)
        with progress("Pre-linking", len(batches)) as advance:
            for texts, found in results:
                if is_leader():
                    store_prelinks(corpus, texts)
                counts += found
                advance(1)
        if is_leader():
            _remember(stores, chosen, model, ranker)
    if counts["threads"] and not counts["mentions"] and stores.kb and chosen != "none":
        logger.warning(
            "No mention was found. The knowledge base is in the language %r; check that the posts "
            "are too, and try one of their names with `qbuild kb lookup`.",
            stores.language,
        )
    return Drafted(counts, Counter())


def _has_prelinks(workspace: Workspace) -> bool:
    from db.corpus.prelinks import has_prelinks

    with opened(workspace) as stores:
        return has_prelinks(stores.corpus)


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

    A `model` that has learned from reviews serves only the training threads. `predictions` is a
    file that takes the place of detector and model. `llm` is a chat server's address; given alone,
    it chooses among the candidates of the pre-links that are there.
    """
    chat = llm_choice(workspace, llm, llm_model, llm_below, llm_limit)
    steps = []
    if predictions and (detector or model):
        raise BadInputError("--predictions has spans and links. Leave out --detector and --model.")
    if predictions:
        steps.append(take_predictions(workspace, Path(predictions), retrievers))
    elif detector or model or not (chat and _has_prelinks(workspace)):
        steps.append(_prelink(workspace, detector, model, retrievers, threads))
    if chat and is_leader():
        steps.append(ask_llm(workspace, chat, threads))
    counts, skipped = (sum(each, Counter[str]()) for each in zip(*steps, strict=True))
    return Prefilled(**counts, skipped=dict(skipped))
