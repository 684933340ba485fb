"""Write a dataset in any format, and count what was written."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from msgspec import Struct

from db.common.records import SPLITS, Entity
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


def write(
    dataset: StreamedDataset,
    where: Destination,
    notes: dict[str, int],
    companions: Mapping[str, Callable[[Path], object]],
) -> Written:
    tally = Tally(dataset.threads)
    aux = appended_texts(dataset.threads) if where.with_aux else {}
    lost = where.write(dataset, tally, aux, companions)
    splits = {str(name): tally.splits[name] for name in SPLITS}
    return Written(
        path=str(where.out), format=where.form, splits=splits, notes=notes, lost=lost, **tally.size
    )
