"""Write an HTML report."""

from pathlib import Path

from db.common.files import Location
from quorael_builder.extras import needs
from quorael_builder.workspace import Workspace


@needs("report")
def report(
    target: Workspace | Location, out: Location = "report.html", *, kb: Location | None = None
) -> Path:
    """Report on a workspace, or on the folder of a dataset, an evaluation or an experiment.

    Given `kb`, a dataset's report is of that knowledge base's candidates.
    """
    from quorael_builder.reports.writing import write_report

    write_report(target if isinstance(target, Workspace) else Path(target), Path(out), kb)
    return Path(out)
