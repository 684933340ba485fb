"""Evaluate and compare linkers. These need a dataset folder, and no workspace."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from db.common.errors import BadInputError
from db.common.files import Location
from db.common.locks import watching
from db.common.marks import own_file
from db.common.origins import note_origin
from db.datasets.formats.predictions import read_predictions
from db.datasets.native import read_dataset
from linker.evaluation.comparing import Compared, compare_models
from linker.evaluation.evaluating import Examiner, choose_test_set
from linker.evaluation.mistakes import require_replaceable
from linker.evaluation.scores import Evaluation
from linker.evaluation.studies import Experiment
from linker.evaluation.tables import PURPOSE
from linker.inputs.chunks import BaseScorer
from linker.model.card import CARD_FILE
from linker.model.loading import load_model, model_folder
from linker.pipeline import Detector, Ranker
from linker.rankers.predictions import Predictions
from quorael_builder.choices import asked_detector, line_options, optional_kb, training_settings
from quorael_builder.extras import needs
from quorael_builder.workspace import Workspace


@needs()
def evaluate(
    dataset: Location,
    model: Location | Ranker,
    *,
    split: str = "test",
    all_threads: bool = False,
    base: Location | BaseScorer | None = None,
    out: Location | None = None,
    detector: str | Detector | None = None,
    kb: Location | None = None,
    workspace: Workspace | None = None,
) -> Evaluation:
    """Score a model's folder, `"prior"`, a file of another linker's predictions, or a `Ranker`.

    With a `detector`, and for a file, the whole job from raw text is scored too. `kb`, or else the
    workspace's knowledge base, serves it, and gives candidates to a dataset that has none. `out`
    gets the scores and every error, for `report`. Threads that the model learned from count only
    with `all_threads`. Without it, pre-linked threads are scored apart from blind ones.
    """
    if out:
        require_replaceable(Path(out))
        note_origin(out, dataset)
    records, workspace = read_dataset(dataset), workspace or Workspace()
    loaded = load_model(model, records, base)
    test = choose_test_set(records, split, [loaded], all_threads=all_threads)
    chosen = asked_detector(workspace, detector) if detector else None
    with optional_kb(workspace, kb) as known, watching(known.path if known else None):
        examiner = Examiner(loaded, str(model), known, line_options(workspace))
        return examiner.evaluate(test, chosen, Path(out) if out else None)


@needs()
def compare(
    dataset: Location,
    *models: Location | Ranker,
    split: str = "test",
    all_threads: bool = False,
    kb: Location | None = None,
    workspace: Workspace | None = None,
) -> Compared:
    """Compare models, `"prior"` or files of predictions with the first of them, on given spans."""
    if len(models) < 2:
        raise BadInputError("Give two linkers or more: models, `prior`, or files of predictions.")
    records, workspace = read_dataset(dataset), workspace or Workspace()
    with optional_kb(workspace, kb) as known, watching(known.path if known else None):
        options = line_options(workspace)
        examiners = [Examiner(load_model(m, records), str(m), known, options) for m in models]
        return compare_models(examiners, records, split, all_threads=all_threads)


@needs("train")
def experiment(
    dataset: Location,
    out: Location,
    *,
    studies: Sequence[str] = (),
    folds: int = 5,
    seeds: int = 1,
    context: str = "post",
    base: Location | None = None,
    init: Location | None = None,
    kb: Location | None = None,
    workspace: Workspace | None = None,
    **settings: Any,
) -> Experiment:
    """Run studies by cross-validation, and add them to `out`. It goes on where it stopped."""
    records = read_dataset(dataset)
    from linker.evaluation.experiment import run_experiment
    from linker.training.job import Job
    from quorael_builder.reports.plots import k_plot

    start = model_folder(init) if init else None
    chosen = training_settings(workspace, settings, start, records.language)
    other = Predictions(*read_predictions(Path(base), records)) if base else None
    note_origin(out, dataset, init)
    with (
        optional_kb(workspace, kb) as known,
        watching(known.path if known else None, start and start / CARD_FILE),
    ):
        job = Job(records, chosen, known, line_options(workspace), start)
        result = run_experiment(
            job, studies, other, folds=folds, seeds=seeds, out=Path(out), context=context
        )
    if "k" in result.studies:
        with own_file(Path(out) / "k.png", PURPOSE) as scratch:
            k_plot(result.studies["k"]).savefig(scratch)
    return result
