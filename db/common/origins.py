"""What each output was made from, so that `forget` can name all that holds a person's text.

Most commands that derive an output know no workspace, and a path must not travel with an export.
So the list lies in the user's own state folder. It holds paths and nothing else.
"""

import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from platformdirs import user_state_path

from db.common.files import Location

logger = logging.getLogger(__name__)


class _Origin(msgspec.Struct):
    output: str
    sources: list[str]


def _list_path() -> Path:
    return user_state_path("qbuild") / "origins.jsonl"


def note_origin(output: Location, *sources: Location | None) -> None:
    """Record that `output`, a file or a folder, holds text from `sources`."""
    paths = [str(Path(source).resolve()) for source in sources if source]
    line = msgspec.json.encode(_Origin(str(Path(output).resolve()), paths))
    try:
        _list_path().parent.mkdir(parents=True, exist_ok=True)
        with _list_path().open("ab") as stream:
            # The break comes first, so that a line cut short by a full disk spoils no other.
            stream.write(b"\n" + line)
    except OSError as error:
        logger.warning("`qbuild forget` will not know of %s: %s.", output, error)


def _origins() -> Iterator[_Origin]:
    for line in _list_path().read_bytes().splitlines() if _list_path().exists() else ():
        with suppress(msgspec.DecodeError):
            yield msgspec.json.decode(line, type=_Origin)


def made_from(sources: Iterable[Location]) -> set[str]:
    """Return the outputs made from `sources` or from a file in them, by however many steps.

    They need not exist any more: a copy outlives the export that it was made from.
    """
    made: dict[Path, set[str]] = {}
    for origin in _origins():
        for source in map(Path, origin.sources):
            for holder in (source, source.parent):
                made.setdefault(holder, set()).add(origin.output)
    descendants: set[str] = set()
    waiting = [Path(source).resolve() for source in sources]
    while waiting:
        outputs = made.pop(waiting.pop(), set())
        descendants |= outputs
        waiting += map(Path, outputs)
    return descendants
