"""Read a dump file as blocks of UTF-8."""

import codecs
import gzip
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from indexed_bzip2 import IndexedBzip2File
from w3lib.encoding import html_body_declared_encoding, read_bom

_READ_BYTES = 2**20


class Block(NamedTuple):
    """`position` tells how far the file has been read."""

    content: bytes
    position: int


def _bz2_blocks(raw: BinaryIO) -> Iterator[Block]:
    """This library is several times as fast as Python's own.

    On more than one thread, it would pass over a block with a damaged header and say nothing.
    """
    with IndexedBzip2File(raw.fileno(), parallelization=1) as stream:
        try:
            while size := stream.raw.readinto(buffer := bytearray(_READ_BYTES)):
                yield Block(bytes(buffer[:size]), stream.tell_compressed() // 8)
        except (RuntimeError, ValueError) as error:
            # What came before the damage stands in the buffer, and zeros after it.
            yield Block(bytes(buffer.rstrip(b"\0")), stream.tell_compressed() // 8)
            raise OSError(error) from None


def _unpacked(path: Path) -> Iterator[Block]:
    with path.open("rb") as raw:
        if path.suffix.lower() == ".bz2":
            yield from _bz2_blocks(raw)
        else:
            stream = gzip.GzipFile(fileobj=raw) if path.suffix.lower() == ".gz" else raw
            while content := stream.read1(_READ_BYTES):
                yield Block(content, raw.tell())


def read_blocks(path: Path) -> Iterator[Block]:
    """Pages are cut out as bytes, so a file that names another encoding is recoded."""
    encoding = decoder = None
    for content, position in _unpacked(path):
        if decoder is None:
            encoding = read_bom(content)[0] or html_body_declared_encoding(content) or "utf-8"
            decoder = codecs.getincrementaldecoder(encoding)()
        yield Block(content if encoding == "utf-8" else decoder.decode(content).encode(), position)
