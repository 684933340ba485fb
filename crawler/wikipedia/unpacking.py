"""Read a dump file as blocks of UTF-8, unpacking a multistream one on every core."""

import bz2
import codecs
import gzip
import io
import os
import re
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO

from w3lib.encoding import html_to_unicode

_READ_BYTES = 2**16
_PACKED_BYTES = 2**20
# A stream's header with the mark of its first block: ten bytes that do not occur by chance.
_STREAM_START = re.compile(rb"BZh[1-9]1AY&SY")
_MAX_STREAM_BYTES = 8 * 2**20
_MAX_UNPACKED_BYTES = 64 * 2**20


def _in_order(content: BinaryIO | bz2.BZ2File | gzip.GzipFile) -> Iterator[bytes]:
    return iter(lambda: content.read1(_READ_BYTES), b"")  # type: ignore[union-attr]


def _unpack(streams: bytes) -> bytes | None:
    """Return None for what is damaged or huge. It is then read in order, as far as it goes."""
    try:
        content = bz2.BZ2File(io.BytesIO(streams)).read(_MAX_UNPACKED_BYTES)
    except (OSError, EOFError):
        return None
    return content if len(content) < _MAX_UNPACKED_BYTES else None


def _whole_streams(raw: BinaryIO) -> Iterator[bytes]:
    """Yield runs of whole streams, but never the last one, and stop at a long one."""
    rest = b""
    while len(rest) < _MAX_STREAM_BYTES and (block := raw.read(_PACKED_BYTES)):
        rest += block
        if cut := max((match.start() for match in _STREAM_START.finditer(rest)), default=0):
            yield rest[:cut]
            rest = rest[cut:]


def _bz2_blocks(raw: BinaryIO) -> Iterator[bytes]:
    done, workers = 0, os.cpu_count() or 1
    runs, pending = _whole_streams(raw), deque[tuple[int, Future[bytes | None]]]()
    with ThreadPoolExecutor(workers) as pool:
        while True:
            pending += (
                (len(run), pool.submit(_unpack, run))
                for run in islice(runs, workers - len(pending))
            )
            if not pending or (content := pending[0][1].result()) is None:
                break
            done += pending.popleft()[0]
            yield content
    raw.seek(done)
    yield from _in_order(bz2.BZ2File(raw))


def read_blocks(path: Path, raw: BinaryIO) -> Iterator[bytes]:
    """Pages are cut out as bytes, so a file that names another encoding is recoded."""
    suffix = path.suffix.lower()
    blocks = (
        _bz2_blocks(raw)
        if suffix == ".bz2"
        else _in_order(gzip.GzipFile(fileobj=raw) if suffix == ".gz" else raw)
    )
    first = next(blocks, b"")
    encoding, _ = html_to_unicode(None, first[:_READ_BYTES], default_encoding="utf-8")
    if encoding == "utf-8":
        return chain([first], blocks)
    return (text.encode() for text in codecs.iterdecode(chain([first], blocks), encoding))
