"""An experiment's results as tables: in Markdown, CSV and LaTeX."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from db.io.files import write_json, write_text
from db.io.outputs import own_files, refuse_to_replace, require_own
from db.io.spreadsheets import write_table
from linker.evaluation.intervals import in_points
from linker.studies.variants import EXPERIMENT_FILE, Experiment, Row

_GAINS = {
    "gain": "Gain",
    "gain_with_parallel_posts": "Gain in threads of several posts",
    "gain_on_questions": "Gain in questions",
    "gain_on_short_posts": "Gain in short posts",
    "gain_on_unseen": "Gain on unseen entities",
    "gain_from_candidates": "Gain from added candidates",
}
PURPOSE = "an experiment"
_LATEX_MARK = "% Made with qbuild. Needs the package booktabs."


def study_table(rows: Sequence[Row]) -> list[list[str]]:
    """The header, then the cells. The first variant is the reference, and has no gain."""
    table = [["Variant", "Accuracy", *_GAINS.values(), "Mentions with such text"]]
    for row in rows:
        gains = (None if row is rows[0] else getattr(row, name) for name in _GAINS)
        cells = [in_points(gain, "+") if gain else "" for gain in gains]
        coverage = "" if row.coverage is None else f"{row.coverage:,}"
        table.append([row.variant, in_points(row.accuracy), *cells, coverage])
    return table


def method_line(experiment: Experiment) -> str:
    seeds = f", mean of {experiment.seeds} seeds" if experiment.seeds > 1 else ""
    return (
        f"{experiment.preset}, context: {experiment.context}, "
        f"{experiment.folds} folds by thread{seeds}, {experiment.mentions:,} mentions "
        f"({experiment.ambiguous_mentions:,} ambiguous). Brackets hold 95% intervals."
    )


def curve_advice(rows: Sequence[Row]) -> str:
    """The second row has half of the first one's labels."""
    half = rows[1].gain
    is_clear = half.high is not None and half.high < 0
    verdict = "more labels should pay" if is_clear else "a gain from more labels is not shown"
    return f"With half the labels, accuracy changes by {in_points(half, '+')} points: {verdict}."


def as_markdown(experiment: Experiment) -> str:
    lines = [method_line(experiment), *(f"\nWarning: {warning}" for warning in experiment.warnings)]
    for study, rows in experiment.tables.items():
        (_, *header), *body = study_table(rows)
        table = [[f"Study: {study}", *header], ["---"] * len(body[0]), *body]
        lines += ["", *(f"| {' | '.join(cells)} |" for cells in table)]
        lines += ["", curve_advice(rows)] if study == "curve" else []
    return "\n".join(lines) + "\n"


def _latex(experiment: Experiment) -> Iterator[str]:
    yield from (_LATEX_MARK, f"% {method_line(experiment)}")
    for study, rows in experiment.tables.items():
        table = study_table(rows)
        header, *body = (" & ".join(cells).replace("%", r"\%") + r" \\" for cells in table)
        columns = "l" + "r" * (len(table[0]) - 1)
        yield from ("", f"% Study: {study}", rf"\begin{{tabular}}{{{columns}}}", r"\toprule")
        yield from (header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}")


def _csv_rows(experiment: Experiment) -> Iterator[list[str | float | None]]:
    for study, rows in experiment.tables.items():
        for row in rows:
            cells: list[str | float | None] = [study, row.variant, row.coverage]
            for estimate in (getattr(row, name) for name in ("accuracy", *_GAINS)):
                cells += [estimate.value, estimate.low, estimate.high] if estimate else [None] * 3
            yield cells


def require_own_experiment(folder: Path) -> None:
    names = (EXPERIMENT_FILE, "tables.csv", "tables.md", "tables.tex", "k.png")
    require_own((folder / name for name in names), PURPOSE)
    if not (folder / "runs").exists():
        refuse_to_replace([folder / "folds"], PURPOSE)


def write_experiment(experiment: Experiment, folder: Path) -> None:
    estimates = [name + end for name in ("accuracy", *_GAINS) for end in ("", "_low", "_high")]
    header = ["study", "variant", "coverage", *estimates]
    with own_files(folder, PURPOSE) as scratch:
        write_json(scratch / EXPERIMENT_FILE, experiment)
        write_table(scratch / "tables.csv", header, _csv_rows(experiment))
        write_text(scratch / "tables.md", as_markdown(experiment))
        write_text(scratch / "tables.tex", "\n".join(_latex(experiment)) + "\n")
