"""Write a dataset in any format, and count what was written."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from msgspec import Struct

from db.common.errors import BadInputError
from db.common.files import Location
from db.common.records import SPLITS, Entity
from db.datasets.formats.registry import FORMATS
from db.datasets.publishing import Destination
from db.datasets.spool import StreamedDataset
from db.datasets.tally import Tally
from linker.inputs.selection import appended_texts


class Written(Struct, kw_only=True):
    """`notes` counts what was held back, guessed or filled in; `lost` what the format lacks."""

    path: str
    format: str
    threads: int
    answers: int
    mentions: int
    topics: int
    splits: dict[str, int]
    notes: dict[str, int]
    lost: dict[str, int]


def drop_extra_columns(entities: Iterable[Entity]) -> None:
    """They may hold prices or suppliers, which nobody meant to publish."""
    for entity in entities:
        entity.extra = {}


def destination(
    out: Location, form: str, *, with_aux: bool, source: Path | None = None
) -> Destination:
    if with_aux and not (form in FORMATS and FORMATS[form].takes_aux):
        takers = ", ".join(name for name, each in FORMATS.items() if each.takes_aux)
        raise BadInputError(
            f"--with-aux is for other linkers' inputs: {takers}. Leave it out for {form}."
        )
    return Destination(Path(out), form, source)


def write(
    dataset: StreamedDataset,
    where: Destination,
    notes: dict[str, int],
    companions: Mapping[str, Callable[[Path], None]],
    *,
    with_aux: bool,
) -> Written:
    tally = Tally(dataset.threads)
    lost = where.write(
        dataset, tally, appended_texts(dataset.threads) if with_aux else {}, companions
    )
    splits = {str(name): tally.splits[name] for name in SPLITS}
    return Written(
        path=str(where.out), format=where.form, splits=splits, notes=notes, lost=lost, **tally.size
    )
