"""Write an HTML report."""

from pathlib import Path

from db.common.errors import BadInputError
from db.common.files import write_text
from db.common.marks import own_file, require_own
from db.common.origins import note_origin
from linker.evaluation.mistakes import EVALUATION_FILE
from linker.evaluation.studies import EXPERIMENT_FILE
from quorael_builder.extras import needs
from quorael_builder.workspace import Location, Workspace

_PURPOSE = "a report"


@needs("report")
def report(target: Workspace | Location, out: Location = "report.html") -> Path:
    """Report on a workspace, or on the folder of a dataset, an evaluation or an experiment."""
    from quorael_builder.reports.results import dataset_page, evaluation_page, experiment_page

    require_own([Path(out)], _PURPOSE)
    makers = {
        EVALUATION_FILE: evaluation_page,
        EXPERIMENT_FILE: experiment_page,
        "manifest.json": dataset_page,
    }
    folder = None if isinstance(target, Workspace) else Path(target)
    if folder and (marks := [name for name in makers if (folder / name).exists()]):
        page, source = makers[marks[0]](folder), folder
    else:
        workspace = target if isinstance(target, Workspace) else Workspace(target)
        if folder and not workspace.has_corpus:
            raise BadInputError(
                f"{folder} is no workspace, dataset, evaluation or experiment. "
                "For a model, run `qbuild evaluate --out DIR` and report on that."
            )
        from quorael_builder.reports.workspace import workspace_page

        page, source = workspace_page(workspace), workspace.path / "corpus.db"
    with own_file(Path(out), _PURPOSE) as scratch:
        write_text(scratch, page.render())
    note_origin(out, source)
    return Path(out)
