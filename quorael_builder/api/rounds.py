"""Let a model trained on the reviews pre-link the next round, and question the last."""

from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from annotation.outcomes import Prefilled, Pulled, Pushed, RoundEffort
from db.common.errors import MissingStepError
from linker.model.card import read_card
from quorael_builder.api.prefill import prefill
from quorael_builder.api.review import pull, push, send_for_adjudication
from quorael_builder.choices import asked_detector, training_settings
from quorael_builder.extras import needs
from quorael_builder.workspace import Workspace, language_of, opened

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
    from quorael_builder.retraining import retrain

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
    from annotation.review.auditing import doubts_in, grade_in_folds
    from linker.training.job import Job
    from quorael_builder.retraining import reviewed_dataset

    dataset = reviewed_dataset(workspace)
    dataset.threads = dataset.split("train")
    if not dataset.threads:
        raise MissingStepError(
            "No training thread is reviewed yet. Review some, then run `qbuild review pull`."
        )
    # The workspace's settings may be a larger preset's, too slow to train for each fold.
    is_light = training_settings(workspace, {}).preset == "light"
    flags = {"detect": False, "memory": False}
    settings = training_settings(
        workspace if is_light else None, flags, None, language_of(workspace)
    )
    graded = list(grade_in_folds(Job(dataset, settings), folds))
    doubts = doubts_in(graded, confidence)
    return Audit(len(graded), doubts, send_for_adjudication(workspace, doubts) if send else None)
