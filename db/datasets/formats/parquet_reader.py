"""Read a `huggingface` export back into a dataset."""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from pyarrow import ArrowException, parquet

from db.common.errors import BadInputError, first_line
from db.common.files import to_record
from db.common.records import SPLITS, Dataset, Entity, Thread
from db.datasets.native import checked

_ENTITIES_FILE = "entities.parquet"


def _rows(path: Path, column: str) -> Iterator[dict[str, Any]]:
    """Yield the rows of a table, which must have `column` to be one of ours."""
    try:
        with parquet.ParquetFile(path) as table:
            table.schema_arrow.field(column)
            for batch in table.iter_batches(2000):
                yield from batch.to_pylist()
    except (ArrowException, KeyError) as error:
        raise BadInputError(
            f"{path} is no part of a huggingface export ({first_line(error)}). Export it again."
        ) from None


def _threads(path: Path) -> Iterator[tuple[str, Thread]]:
    split = path.stem if path.stem in SPLITS else None
    for thread_id, rows in groupby(_rows(path, "mentions"), itemgetter("thread")):
        posts = list(rows)
        for mention in (mention for post in posts for mention in post["mentions"]):
            if not mention["labelled"]:
                del mention["entity"]
        fields = {"id": thread_id, "split": split, "topics": posts[0]["topics"], "posts": posts}
        yield str(path), to_record(fields, Thread, path)


def _entities(path: Path) -> Iterator[Entity]:
    for row in _rows(path, "title") if path.exists() else ():
        extra = {column["name"]: column["value"] for column in row["extra"]}
        yield to_record(row | {"extra": extra}, Entity, path)


def read_export(path: Path) -> Dataset:
    """`path` is a folder with a table for each split, or one table."""
    if path.is_dir():
        tables = [path / f"{split}.parquet" for split in (*SPLITS, "data")]
        entities = _entities(path / _ENTITIES_FILE)
    else:
        tables, entities = [path], _entities(path.with_suffix(f".{_ENTITIES_FILE}"))
    threads = checked(placed for table in tables if table.exists() for placed in _threads(table))
    return Dataset(path.stem, list(threads), {entity.title: entity for entity in entities})
