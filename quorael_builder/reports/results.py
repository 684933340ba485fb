"""Reports on an evaluation and an experiment."""

from pathlib import Path

from db.common.files import read_json, read_jsonl
from linker.evaluation.mistakes import ERRORS_FILE, EVALUATION_FILE, RAW_TEXT_ERRORS_FILE, Mistake
from linker.evaluation.scores import Evaluation
from linker.evaluation.studies import EXPERIMENT_FILE, Experiment
from linker.evaluation.tables import curve_advice, method_line, study_table
from quorael_builder.reports import plots
from quorael_builder.reports.page import Errors, Page, Section
from quorael_builder.reports.scores import score_rows

_STUDY_HEADINGS = {
    "controls": "The prior, and a blind model that reads only the name",
    "baselines": "Zeshel's cross-encoder and BLINK's bi-encoder",
    "aux": "All auxiliary data",
    "kinds": "Each kind of auxiliary data",
    "k": "How many texts",
    "appended": "Texts merely appended to the context",
    "base": "Another linker under the auxiliary module",
    "shuffled": "The texts of another thread, as a control",
    "curve": "Learning curve",
}


def _read_mistakes(path: Path) -> list[Mistake]:
    return [mistake for _, mistake in read_jsonl(path, Mistake)]


def evaluation_page(folder: Path) -> Page:
    """Report on the folder that `evaluate` wrote: the scores, and every error."""
    evaluation = read_json(folder / EVALUATION_FILE, Evaluation)
    note = (
        "On the dotted line, probabilities come true as often as they say. Larger dots hold more "
        "mentions."
    )
    page = Page(
        f"Evaluation: {evaluation.model} on {evaluation.dataset} ({evaluation.split})",
        [
            Section(
                "Scores", [("", "Score", ""), *score_rows(evaluation)], notes=evaluation.warnings
            ),
            Section(
                "Calibration", plot=plots.calibration_plot(evaluation.calibration), notes=[note]
            ),
        ],
    )
    if evaluation.training:
        page.sections.append(Section("Training", plot=plots.training_plot(evaluation.training)))
    given = _read_mistakes(folder / ERRORS_FILE)
    wrong = evaluation.mentions - evaluation.correct
    note = (
        f"{wrong} of the {evaluation.mentions} linked mentions have a wrong best candidate. In "
        f"{len(given) - wrong} more, of the kind NIL, the linker abstained on a right one or "
        "linked what has no page."
    )
    page.errors.append(Errors("Errors", note, given))
    if (folder / RAW_TEXT_ERRORS_FILE).exists():
        raw = _read_mistakes(folder / RAW_TEXT_ERRORS_FILE)
        page.errors.append(Errors("Errors from raw text", "Each is one edit for a reviewer.", raw))
    return page


def experiment_page(folder: Path) -> Page:
    """Report on the folder that `experiment` wrote: a table and a plot for each study."""
    experiment = read_json(folder / EXPERIMENT_FILE, Experiment)
    sections = [Section("Method", notes=[method_line(experiment), *experiment.warnings])]
    for study, rows in experiment.tables.items():
        plot = plots.k_plot(rows) if study == "k" else plots.ablation_plot(rows)
        notes = [curve_advice(rows)] if study == "curve" else []
        sections.append(Section(_STUDY_HEADINGS[study], study_table(rows), plot, notes))
    return Page(f"Experiment: {experiment.preset} on {experiment.dataset}", sections)
