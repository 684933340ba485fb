"""Options and arguments that several commands share."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from db.datasets.formats.registry import FORMATS
from linker.detection import DETECTORS
from quorael_builder.cli.console import quoted
from quorael_builder.workspace import Workspace


def _use_device(name: str | None) -> None:
    # Through the environment, it also reaches the processes that a command starts.
    if name:
        os.environ["QBUILD_DEVICE"] = name


Device = Annotated[
    str | None,
    Option(
        "--device", callback=_use_device, help="cpu, cuda, cuda:1 or mps; the default is a GPU."
    ),
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
DatasetPath = Annotated[Path, Argument(metavar="DATASET", help="A dataset's folder.")]
Format = Annotated[str | None, Option(help=f"qbuild (the default), {', '.join(FORMATS)}.")]
SourceFormat = Annotated[
    str | None, Option("--from", help="The input's format, if it is not recognised.")
]
WithAux = Annotated[
    bool,
    Option(
        "--with-aux",
        help="Append the selected auxiliary texts to the context (kilt, blink, deep-ed).",
    ),
]
Detector = Annotated[
    str | None, Option(help=f"What finds the mentions: model, {', '.join(DETECTORS)} or none.")
]
Base = Annotated[
    Path | None, Option(help="Another linker's predictions, to stand in for the base module.")
]
Columns = Annotated[
    list[str] | None,
    Option(
        "--column", metavar="HEADING=FIELD", help="Read one of your columns as a field; repeatable."
    ),
]
Encoding = Annotated[str | None, Option(help="A table's encoding, if it is not UTF-8.")]
Kb = Annotated[Path | None, Option(help="A knowledge base, in place of the workspace's.")]
Preset = Annotated[str | None, Option(help="light (the default), fast or paper.")]
Aux = Annotated[
    str | None, Option(help="answers,topics,users (the default), some of them, or none.")
]
Encoder = Annotated[str | None, Option(help="The main encoder, by name or folder.")]
AuxEncoder = Annotated[str | None, Option(help="paper's second encoder, or fast's frozen one.")]
DetectorEncoder = Annotated[
    str | None, Option(help="An encoder for the detector alone; fast has roberta-base.")
]
Epochs = Annotated[int | None, Option(help="Passes over the training set.")]
BatchSize = Annotated[int | None, Option(help="Mentions in memory at once.")]
Seed = Annotated[int | None, Option(help="The same seed gives the same model on a CPU.")]
Limit = Annotated[int | None, Option(help="At most this many threads.")]
Name = Annotated[str | None, Option(metavar="TEXT", help="Mentions of this name, in any case.")]
EntityTitle = Annotated[
    str | None, Option("--entity", metavar="TITLE", help="Mentions that are linked to this entity.")
]
Nil = Annotated[bool, Option("--nil", help="Mentions that are marked NIL.")]


def workspace_of(context: Context) -> Workspace:
    return Workspace(context.obj)


def qbuild(context: Context) -> str:
    """Return the start of a next step, which names the workspace if this command did."""
    return f"qbuild -w {quoted(context.obj)}" if context.obj else "qbuild"
