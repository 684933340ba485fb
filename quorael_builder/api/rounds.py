"""Let a model trained on the reviews pre-link the next round, and question the last."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from annotation.review.outcomes import RoundEffort
from annotation.studio.outcomes import Pulled, Pushed
from db.common.errors import MissingStepError
from db.common.records import Dataset
from linker.model.card import read_card
from quorael_builder.api.datasets import make_export
from quorael_builder.api.options import (
    ROUND_MODEL,
    asked_detector,
    line_options,
    optional_kb,
    training_settings,
)
from quorael_builder.api.prefill import Prefilled, prefill
from quorael_builder.api.review import pull, push, send_tasks
from quorael_builder.extras import needs
from quorael_builder.workspace import Workspace, opened

if TYPE_CHECKING:
    from annotation.review.adjudication import Doubt

ROUND_THREADS = 50


class Round(Struct):
    """`model` is None until a thread is reviewed, unless one pre-linked before."""

    pulled: Pulled | None
    model: str | None
    prefilled: Prefilled
    pushed: Pushed
    rounds: list[RoundEffort]


class Audit(Struct):
    mentions: int
    doubts: list["Doubt"]
    pushed: Pushed | None


def _reviewed_dataset(workspace: Workspace) -> Dataset:
    with opened(workspace, write=True) as stores:
        return make_export(workspace, stores, ["review"]).dataset.in_memory()


def retrain(workspace: Workspace) -> str | None:
    """Train on all reviews so far, from the model that last pre-linked. Returns its folder."""
    from db.corpus.state import MODELS, PRETRAINED_FOLDER, note_path
    from linker.model.folder import CHECKPOINT_FILE
    from linker.training.job import Job
    from linker.training.train import train_into

    dataset, folder = _reviewed_dataset(workspace), workspace.path / ROUND_MODEL
    with opened(workspace, write=True) as stores:
        first = PRETRAINED_FOLDER.read(stores.corpus)
        note_path(stores.corpus, MODELS, folder)
    if not dataset.threads:
        return first
    dataset.threads = [replace(thread, split="train") for thread in dataset.threads]
    init = Path(first) if first else None
    settings = training_settings(workspace, {}, init, otherwise="light")
    (folder / CHECKPOINT_FILE).unlink(missing_ok=True)
    with optional_kb(workspace, None) as kb:
        job = Job(dataset, settings, kb, line_options(workspace), init, is_cautious=True)
        train_into(folder, job, overwrite=True)
    return str(folder)


@needs("review", "train")
def next_round(
    workspace: Workspace,
    *,
    limit: int | None = None,
    order: str = "uncertain",
    detector: str | None = None,
) -> Round:
    """Pull, train on all reviews, pre-link with the new model, and push the next batch."""
    from annotation.review.quality import review_quality
    from annotation.review.queue import round_threads
    from db.corpus.state import LAST_DETECTOR
    from db.corpus.tasks import has_tasks

    size = limit if limit is not None else workspace.settings.review.limit or ROUND_THREADS
    asked = asked_detector(workspace, detector)
    with opened(workspace) as stores:
        has_pushed, last = has_tasks(stores.corpus, "review"), LAST_DETECTOR.read(stores.corpus)
        pool = round_threads(stores.corpus, size)
    pulled = pull(workspace) if has_pushed else None
    model = retrain(workspace)
    card = read_card(Path(model)) if model else None
    chosen = asked or ("model" if last != "none" and card and card.detector else last)
    prefilled = prefill(workspace, detector=chosen, model=model, threads=pool)
    pushed = push(workspace, limit=size, order=order, threads=pool)
    with opened(workspace) as stores:
        return Round(pulled, model, prefilled, pushed, review_quality(stores).rounds)


@needs("review", "train")
def audit(
    workspace: Workspace, *, confidence: float = 0.9, folds: int = 5, send: bool = False
) -> Audit:
    """List reviewed training labels that a model trained on the other folds contradicts."""
    from annotation.review.adjudication import queue_adjudication
    from annotation.review.auditing import doubts_in, grade_in_folds
    from linker.training.job import Job

    dataset = _reviewed_dataset(workspace)
    dataset.threads = dataset.split("train")
    if not dataset.threads:
        raise MissingStepError(
            "No training thread is reviewed yet. Review some, then run `qbuild review pull`."
        )
    settings = training_settings(workspace, {"detect": False, "memory": False}, otherwise="light")
    graded = list(grade_in_folds(Job(dataset, settings), folds))
    doubts, pushed = doubts_in(graded, confidence), None
    if send:
        with opened(workspace, alone=True) as stores:
            queue = partial(queue_adjudication, stores, doubts)
            pushed = send_tasks(workspace, stores, "adjudication", queue)
    return Audit(len(graded), doubts, pushed)
