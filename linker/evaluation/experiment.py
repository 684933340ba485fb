"""Run studies by cross-validation, and add their tables to an experiment's folder."""

import logging
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from msgspec.structs import replace

from db.common.errors import BadInputError
from db.common.files import read_json
from db.common.progress import track
from db.common.records import Dataset, count_ambiguous
from linker.evaluation.controls import Reach
from linker.evaluation.folds import fold_datasets
from linker.evaluation.runs import Runs
from linker.evaluation.studies import (
    EXPERIMENT_FILE,
    Experiment,
    Row,
    Variant,
    make_row,
    plan_study,
    tabulate,
)
from linker.evaluation.tables import require_own_experiment, write_experiment
from linker.inputs.examples import make_examples
from linker.model.card import read_card
from linker.provenance import json_digest, learned_ids
from linker.rankers.predictions import Predictions
from linker.rankers.prior import PriorRanker
from linker.settings import AuxKind, LinkerSettings
from linker.training.job import Job, merge_datasets, warn_about_data

logger = logging.getLogger(__name__)

# With fewer, the interval of a gain is several times as wide as the paper's 2.65 points.
MIN_AMBIGUOUS_MENTIONS = 500
_CONTEXTS: tuple[Reach, ...] = ("sentence", "paper", "post")


def _kinds_present(dataset: Dataset, settings: LinkerSettings) -> list[AuxKind]:
    views = {example.view for example in make_examples(dataset.threads, dataset.entities)}
    return [kind for kind in settings.aux if any(view.aux_texts(kind) for view in views)]


def _warnings(dataset: Dataset, ambiguous: int, absent: Sequence[str]) -> list[str]:
    warnings = [f"The dataset has no {kind} texts, so that kind is left out." for kind in absent]
    if ambiguous < MIN_AMBIGUOUS_MENTIONS:
        warnings.append(
            f"Only {ambiguous} mentions have their gold entity among several candidates. That is "
            f"too small a set to draw conclusions from; aim for {MIN_AMBIGUOUS_MENTIONS} or more."
        )
    if skewed := sum(
        thread.chosen == "uncertain" or thread.prelinked in ("learned", "model")
        for thread in dataset.threads
    ):
        warnings.append(
            f"{skewed} threads were chosen or pre-linked by what qbuild had learned. Reviewers "
            "tend to accept what they are shown, so the accuracies may be too high."
        )
    return warnings


def _earlier_studies(out: Path, setup: str, seeds: int) -> dict[str, list[Row]]:
    """Read the tables to add to. Those of another setup could not be made again, so they stay."""
    if not (out / EXPERIMENT_FILE).exists():
        return {}
    earlier = read_json(out / EXPERIMENT_FILE, Experiment)
    if (earlier.setup, earlier.seeds) != (setup, seeds):
        raise BadInputError(
            f"{out} holds tables from other data or settings. Choose another --out, or move it."
        )
    return earlier.studies


def run_experiment(
    job: Job,
    studies: Sequence[str],
    base: Predictions | None,
    *,
    folds: int,
    seeds: int,
    out: Path,
    context: str,
) -> Experiment:
    """Run studies by cross-validation, and write their tables to `out`.

    With no `studies`, those of the paper are run. `base` is another linker's scores.
    """
    if folds < 2 or seeds < 1:
        raise BadInputError("Cross-validation needs --folds 2 or more, and --seeds 1 or more.")
    reach = next((reach for reach in _CONTEXTS if reach == context.lower()), None)
    if reach is None:
        raise BadInputError(f"--context cannot be {context!r}. Choose sentence, paper or post.")
    studies = [name.strip().lower() for names in studies for name in names.split(",")]
    studies = studies or ["kinds", "k", "appended", *(["base"] if base else [])]
    if "base" in studies and base is None:
        raise BadInputError("The study `base` needs another linker's scores. Give --base FILE.")
    require_own_experiment(out)
    dataset, settings = merge_datasets([job.dataset], job.kb, job.options), job.settings
    kinds = _kinds_present(dataset, settings)
    plans = {study: plan_study(study, settings, kinds) for study in studies}
    learned = learned_ids(dataset, read_card(job.init).learned_threads if job.init else ())
    runs = Runs(job, list(fold_datasets(dataset, folds, learned)), seeds, out, base, reach)
    setup = json_digest(settings, runs.identity)
    earlier = _earlier_studies(out, setup, seeds)
    warn_about_data(dataset)
    dataset.threads = [thread for thread in dataset.threads if thread.id not in learned]
    ambiguous = count_ambiguous(dataset.threads)
    warnings = _warnings(dataset, ambiguous, [kind for kind in settings.aux if kind not in kinds])
    if learned:
        warnings.append(
            f"{len(learned)} threads that the --init model was trained on are not scored."
        )
    for warning in warnings:
        logger.warning(warning)

    reference = Variant("base", replace(settings, aux=()))
    blind = reference._replace(name="blind", is_blind=True)
    distinct = {variant.recipe: variant for variant in chain([reference, blind], *plans.values())}
    outcomes = {name: runs.outcomes(distinct[name]) for name in track(distinct, "Variants")}
    prior = make_row(
        Variant("prior", None), runs.untrained(PriorRanker()), outcomes[reference.recipe]
    )
    experiment = Experiment(
        dataset=dataset.name,
        preset=settings.preset,
        folds=folds,
        mentions=len(outcomes[reference.recipe]),
        ambiguous_mentions=ambiguous,
        prior_accuracy=prior.accuracy.value,
        warnings=warnings,
        studies=earlier | {study: tabulate(plan, outcomes) for study, plan in plans.items()},
        seeds=seeds,
        setup=setup,
        context=reach,
        controls=[*tabulate([reference, blind], outcomes), prior],
    )
    write_experiment(experiment, out)
    return experiment
