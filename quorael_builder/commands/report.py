"""`report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from quorael_builder.api.report import report as write_report
from quorael_builder.commands.options import Json, workspace_of
from quorael_builder.console import show


def report(
    context: Context,
    target: Annotated[
        Path | None,
        Argument(
            help=(
                "The folder of a dataset, an evaluation or an experiment; the default is the "
                "workspace."
            )
        ),
    ] = None,
    out: Annotated[Path, Option(help="The page to write.")] = Path("report.html"),
    kb: Annotated[
        Path | None, Option(help="Take a dataset's candidates from this knowledge base.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Write one self-contained HTML page."""
    page = write_report(target or workspace_of(context), out, kb=kb)
    show(
        {"path": str(page)}, [f"Wrote {page}."], f"open {page.resolve().as_uri()}", as_json=as_json
    )
