"""Write an HTML report."""

from pathlib import Path
from typing import TYPE_CHECKING

from db.io.files import Location
from quorael_builder.extras import needs
from quorael_builder.workspace import Workspace

if TYPE_CHECKING:
    from quorael_builder.reports.site_figures import SiteReport


@needs("report")
def report(
    target: Workspace | Location, out: Location = "report.html", *, kb: Location | None = None
) -> Path:
    """Report on a workspace, a file of links, a dataset, an evaluation or an experiment.

    Given `kb`, a dataset's report is of that knowledge base's candidates.
    """
    from quorael_builder.reports.writing import is_links_file, write_report

    if isinstance(target, Workspace):
        write_report(target, Path(out), kb)
    elif is_links_file(Path(target)):
        report_links(target, out, kb=kb)
    else:
        write_report(Path(target), Path(out), kb)
    return Path(out)


@needs("report")
def report_links(
    links: Location,
    out: Location | None = None,
    *,
    entity: str | None = None,
    min_probability: float = 0.0,
    workspace: Workspace | None = None,
    kb: Location | None = None,
) -> "SiteReport":
    """Write the page on what a linked site talks about, or on one `entity`. Return its figures.

    The workspace, by default the file's folder, adds descriptions and the links' precision.
    """
    from quorael_builder.reports.site import write_site_report

    return write_site_report(
        Path(links),
        Path(out or ("report.html" if entity is None else "entity.html")),
        entity=entity,
        min_probability=min_probability,
        workspace=workspace or Workspace(Path(links).parent),
        kb=kb,
    )
