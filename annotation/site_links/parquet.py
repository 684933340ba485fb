"""Write a corpus's links as a Parquet table."""

from collections.abc import Iterable
from pathlib import Path

import msgspec
import pyarrow as pa
from pyarrow import parquet

from db.common.batches import batched

_NUMBERS = pa.map_(pa.string(), pa.float64())
_LINK = {
    **dict.fromkeys(["id", "thread", "post", "url"], pa.string()),
    **dict.fromkeys(["start", "end"], pa.int32()),
    **dict.fromkeys(["text", "entity", "entity_id", "wikidata"], pa.string()),
    "probability": pa.float64(),
    "source": pa.string(),
}
_CANDIDATE = {
    **dict.fromkeys(["entity", "id", "wikidata", "via"], pa.string()),
    **dict.fromkeys(["probability", "prior"], pa.float64()),
    **dict.fromkeys(["shares", "scores"], _NUMBERS),
}
_EVIDENCE = {
    "candidates": pa.list_(pa.struct(_CANDIDATE)),
    "auxiliary": pa.map_(pa.string(), pa.list_(pa.string())),
}


def write_parquet(path: Path, lines: Iterable[bytes], *, evidence: bool) -> None:
    schema = pa.schema(_LINK | _EVIDENCE if evidence else _LINK)
    with parquet.ParquetWriter(path, schema) as writer:
        for rows in batched(map(msgspec.json.decode, lines), 5000):
            writer.write_table(pa.Table.from_pylist(rows, schema))
