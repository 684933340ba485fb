"""Train, evaluate and compare linkers. These need a dataset folder, and no workspace."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from db.dataset import read_dataset
from db.errors import BadInputError
from db.formats.predictions import read_predictions
from db.links import Ranker
from db.records import SPLITS, Dataset
from linker.card import ModelCard
from linker.evaluation import Evaluation, judge_split, summarise, write_evaluation
from linker.other_linkers import BaseScorer, Predictions
from linker.prior import PriorLinker
from linker.settings import LinkerSettings, make_settings
from linker.studies import STUDIES, Experiment
from quorael_builder.extras import needs
from quorael_builder.workspace import Location, Workspace

logger = logging.getLogger(__name__)


class Trained(Struct):
    path: str
    preset: str
    device: str
    train_mentions: int
    dev_mentions: int
    best_epoch: int
    dev_accuracy: float


def base_scorer(base: Location | BaseScorer | None, dataset: Dataset) -> BaseScorer | None:
    return (
        base
        if base is None or callable(base)
        else Predictions(read_predictions(Path(base), dataset))
    )


def training_settings(
    workspace: Workspace | None, preset: str | None, flags: dict[str, Any]
) -> LinkerSettings:
    from linker.training import default_preset

    changes = dict(workspace.settings.train if workspace else {})
    configured = changes.pop("preset", None)
    changes |= {name: value for name, value in flags.items() if value is not None}
    return make_settings(preset or configured or default_preset(), changes)


@needs("train")
def train(
    dataset: Location,
    out: Location,
    *,
    preset: str | None = None,
    base: Location | BaseScorer | None = None,
    workspace: Workspace | None = None,
    **settings: Any,
) -> Trained:
    """Train a linker. `settings` change the preset's, on top of those of `workspace`.

    `base` is another linker: a file of its predictions, or a function from an `Example` to one
    score for each of its entities.
    """
    records = read_dataset(Path(dataset))
    from linker.training import train_linker

    chosen = training_settings(workspace, preset, settings)
    card = train_linker(records, chosen, out=Path(out), base=base_scorer(base, records)).card
    counts = (card.train_mentions, card.dev_mentions, card.best_epoch)
    return Trained(str(out), chosen.preset, card.device, *counts, card.dev_accuracy)


def load_ranker(
    model: Location, dataset: Dataset, base: Location | BaseScorer | None
) -> tuple[Ranker, ModelCard | None]:
    if str(model).lower() == "prior":
        return PriorLinker(), None
    if Path(model).is_file():
        return Predictions(read_predictions(Path(model), dataset)), None
    from linker.model import Linker

    linker = Linker.load(Path(model), base=base_scorer(base, dataset))
    return linker, linker.card


@needs()
def evaluate(
    dataset: Location,
    model: Location,
    *,
    split: str = "test",
    base: Location | BaseScorer | None = None,
    out: Location | None = None,
) -> Evaluation:
    """Score a model's folder, `"prior"`, or a file of another linker's predictions.

    `out` gets the scores and every error, for `report`.
    """
    if (split := split.lower()) not in (*SPLITS, "all"):
        raise BadInputError(f"There is no split {split!r}. Choose train, dev, test or all.")
    records = read_dataset(Path(dataset))
    ranker, card = load_ranker(model, records, base)
    judged = judge_split(ranker, records, split)
    if isinstance(ranker, Predictions) and (
        missing := sum(e.link.id not in ranker.scores for e in judged)
    ):
        logger.warning(
            "%s has no prediction for %d mentions, which count as wrong.", model, missing
        )
    evaluation = summarise(judged, dataset=records.name, split=split, model=str(model), card=card)
    if out:
        write_evaluation(evaluation, judged, Path(out))
    return evaluation


@needs("train")
def experiment(
    dataset: Location,
    out: Location,
    *,
    preset: str | None = None,
    studies: Sequence[str] = (),
    folds: int = 5,
    base: Location | None = None,
    workspace: Workspace | None = None,
    **settings: Any,
) -> Experiment:
    """Run the paper's studies by cross-validation. Run again, it goes on where it stopped."""
    records = read_dataset(Path(dataset))
    from linker.experiment import run_experiment
    from quorael_builder.reports.plots import k_plot

    if folds < 2:
        raise BadInputError("Cross-validation needs --folds 2 or more.")
    named = [name.strip().lower() for each in studies for name in each.split(",")]
    result = run_experiment(
        records,
        training_settings(workspace, preset, settings),
        studies=named or [name for name in STUDIES if name != "aux" and (base or name != "base")],
        folds=folds,
        out=Path(out),
        base=Predictions(read_predictions(Path(base), records)) if base else None,
    )
    if "k" in result.studies:
        k_plot(result.studies["k"]).savefig(Path(out) / "k.png")
    return result
