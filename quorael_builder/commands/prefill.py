"""`prefill`."""

from pathlib import Path
from typing import Annotated

import msgspec
from typer import Context, Option

from quorael_builder.api import prefill as api
from quorael_builder.commands.options import Detector, Device, Json, qbuild, workspace_of
from quorael_builder.console import counts, show


def prefill(
    context: Context,
    detector: Detector = None,
    model: Annotated[
        Path | None, Option(help="Pre-link with this model, from `pretrain` or `train`.")
    ] = None,
    predictions: Annotated[
        Path | None, Option(help="Take spans and links from another linker's file.")
    ] = None,
    llm: Annotated[
        str | None,
        Option(metavar="URL", help="Send posts to this OpenAI-style server, to choose the links."),
    ] = None,
    llm_model: Annotated[str | None, Option(help="The model that --llm is to use.")] = None,
    llm_below: Annotated[
        float | None, Option(min=0, max=1, help="Ask only about pre-links less likely than this.")
    ] = None,
    llm_limit: Annotated[
        int | None, Option(min=0, help="Make at most this many requests; 0 only counts them.")
    ] = None,
    _device: Device = None,
    as_json: Json = False,
) -> None:
    """Find mentions and pre-link them. Reviewed posts are left alone."""
    done = api.prefill(
        workspace_of(context),
        detector=detector,
        model=model,
        predictions=predictions,
        llm=llm,
        llm_model=llm_model,
        llm_below=llm_below,
        llm_limit=llm_limit,
    )
    start = qbuild(context)
    next_step = f"{start} review serve, and beside it: {start} review push"
    amounts = msgspec.structs.asdict(done)
    skipped = counts("Skipped", amounts.pop("skipped"))
    show(done, [*counts("Pre-linked", amounts), *skipped], next_step, as_json=as_json)
