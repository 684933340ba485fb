"""Join the finished parts of a corpus's links into one file."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import msgspec

from db.common.marks import own_file
from linker.results import LINKS_PURPOSE


def _lines(files: list[Path], sources: Counter[str]) -> Iterator[bytes]:
    for file in files:
        for line in file.read_bytes().splitlines(keepends=True):
            sources[msgspec.json.decode(line)["source"]] += 1
            yield line


def join_parts(files: list[Path], out: Path, *, evidence: bool) -> Counter[str]:
    """Return how many links each source gave."""
    sources = Counter[str]()
    with own_file(out, LINKS_PURPOSE) as scratch:
        if out.suffix.lower() == ".parquet":
            from annotation.site_links.parquet import write_parquet

            write_parquet(scratch, _lines(files, sources), evidence=evidence)
        else:
            with scratch.open("wb") as stream:
                stream.writelines(_lines(files, sources))
    return sources
