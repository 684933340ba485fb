"""Match a user's columns, or keys of JSON Lines, with the fields that qbuild knows."""

import logging
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from db.common.cells import is_null
from db.common.errors import BadInputError
from db.common.files import read_json_lines, require_file, suffix_of, to_record
from db.common.spreadsheets import TABLE_SUFFIXES, column_name, read_table

logger = logging.getLogger(__name__)

Record = TypeVar("Record", bound=Struct)

_SYNONYMS = {
    "thread": ("thread_id", "threadid"),
    "topics": ("topic", "tags", "tag"),
    "aliases": ("alias",),
    "description": ("summary",),
}
# These take any number of columns, and get a list of their cells.
_LISTS = ("aliases", "topics")
# Here a word such as "NA" or "None" is a value. Elsewhere it says that there is none.
_NAMES = ("thread", "id", "title", "text", "html", "markdown", "aliases", "topics", "type")
_MAX_NAMED = 12
# A record with this field keeps there the columns that match no other.
_FURTHER = "extra"


@dataclass(frozen=True)
class TableOptions:
    """`columns` gives the field for each of a user's own headings."""

    columns: Mapping[str, str] = field(default_factory=dict)
    encoding: str | None = None

    def __post_init__(self) -> None:
        try:
            "x".encode(self.encoding or "utf-8")
        except LookupError:
            raise BadInputError(
                f"There is no encoding {self.encoding!r}. Give one such as windows-1252 or utf-16."
            ) from None


def parse_columns(flags: Iterable[str]) -> dict[str, str]:
    pairs = [flag.rpartition("=") for flag in flags]
    if wrong := ["".join(pair) for pair in pairs if not (pair[0] and pair[2])]:
        raise BadInputError(
            f"--column cannot be {wrong[0]!r}. Write HEADING=FIELD, as in Body=html."
        )
    return {heading: name for heading, _, name in pairs}


def _as_cell(value: Any) -> Any:
    """JSON's numbers become text, as in a table. pandas writes 7.0 for 7 in a column with gaps."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return str(value) if isinstance(value, int | float) else value


class _Matcher:
    def __init__(self, path: Path, fields: Sequence[str], options: TableOptions) -> None:
        self.path, self.fields, self.key = path, fields, fields[0]
        self.given = {column_name(heading): heading for heading in options.columns}
        self.mapped = {
            column_name(heading): column_name(name) for heading, name in options.columns.items()
        }
        if unknown := sorted(set(self.mapped.values()) - set(fields)):
            raise BadInputError(
                f"--column: there is no field {unknown[0]!r}. Choose from {', '.join(fields)}."
            )
        self.field_of = {
            heading: name
            for name in fields
            if name != _FURTHER
            for heading in (name, *_SYNONYMS.get(name, ()))
        } | self.mapped
        self.seen: set[str] = set()
        self.unused: dict[str, None] = {}
        self.match = lru_cache(maxsize=256)(self._match)

    def score(self, headings: Sequence[str]) -> int:
        """Count the fields that a row would give as the header. It must give the key."""
        found = {self.field_of.get(column_name(heading)) for heading in headings}
        return len(found - {None}) if self.key in found else 0

    def _match(self, headings: tuple[str, ...]) -> dict[str, str]:
        """Give each heading its field. A mapped one beats the field's name, and that a synonym."""
        by_name = {column_name(heading): heading for heading in headings}
        if len(by_name) < len(headings):
            twice = next(name for name in headings if by_name[column_name(name)] != name)
            raise BadInputError(f"{self.path} has two fields named {twice}. Remove or rename one.")
        self.seen.update(by_name)
        found: dict[str, str] = {}
        for name in self.fields:
            rivals = [rival for rival in by_name if self.field_of.get(rival) == name]
            mapped = [by_name[rival] for rival in rivals if rival in self.mapped]
            if name in _LISTS:
                found |= {by_name[rival]: name for rival in rivals}
            elif name == _FURTHER:
                continue
            elif len(mapped) > 1:
                raise BadInputError(
                    f"--column: {mapped[0]} and {mapped[1]} of {self.path} are both mapped to "
                    f"{name}, which takes one column. Leave one out."
                )
            elif rivals:
                best = name if name in rivals else rivals[0]
                found[mapped[0] if mapped else by_name[best]] = name
        return found

    def rename(self, row: Mapping[str, Any]) -> dict[str, Any]:
        found, further = self.match(tuple(row)), {}
        renamed: dict[str, Any] = {}
        for heading, value in row.items():
            name, cell = found.get(heading), _as_cell(value)
            # There may be an entity called NULL.
            is_title = name == self.key == "title" and cell == "NULL"
            if is_null(cell, may_be_a_name=name is None or name in _NAMES) and not is_title:
                continue
            if name is None:
                text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
                further[heading] = text
            elif name in _LISTS:
                renamed.setdefault(name, []).append(cell)
            else:
                renamed[name] = cell
        if len(self.unused) < _MAX_NAMED:
            self.unused |= dict.fromkeys(further)
        return renamed | {_FURTHER: further}

    def no_key(self, place: str, row: Mapping[str, Any]) -> BadInputError:
        if self.score(list(row)):
            return BadInputError(
                f"{place}: the {self.key} is empty. Fill it in, or remove the row."
            )
        keys = ", ".join(list(row)[:_MAX_NAMED])
        return BadInputError(
            f"{place}: there is no {self.key} among the keys ({keys}). "
            f"Name the key that holds it: --column KEY={self.key}."
        )

    def report(self) -> None:
        """Name each mapping that found no column, and each column that found no field."""
        filled = {self.field_of.get(heading) for heading in self.seen}
        for heading, name in self.mapped.items():
            if self.seen and heading not in self.seen:
                absent = f"--column: {self.path} has no column {self.given[heading]}."
                if name not in filled:
                    raise BadInputError(f"{absent} Check its spelling, or leave the option out.")
                logger.warning("%s Its %s comes from another column.", absent, name)
        if unused := list(self.unused)[:_MAX_NAMED]:
            logger.warning(
                "%s: qbuild %s %s. To use one, map it to a field, as in --column %s=FIELD. "
                "The fields are %s.",
                self.path,
                "keeps, but does not read," if _FURTHER in self.fields else "does not use",
                ", ".join(unused),
                shlex.quote(unused[0]),
                ", ".join(self.fields),
            )


def _json_rows(path: Path, encoding: str | None) -> Iterator[tuple[str, dict[str, Any]]]:
    for place, row in read_json_lines(path, encoding):
        if not isinstance(row, dict):
            raise BadInputError(f"{place}: expected an object. Put one on each line.")
        yield place, row


def read_records(
    path: Path, kind: type[Record], options: TableOptions
) -> Iterator[tuple[str, Record]]:
    """Read a table or JSON objects. The record's first field is required."""
    require_file(path)
    matcher = _Matcher(path, kind.__struct_fields__, options)
    rows: Iterator[tuple[str, Mapping[str, Any]]]
    if suffix_of(path) in TABLE_SUFFIXES:
        rows = read_table(path, key=matcher.key, score=matcher.score, encoding=options.encoding)
    else:
        rows = _json_rows(path, options.encoding)
    last: dict[str, Any] = {}
    continuations = 0
    for place, row in rows:
        fields = matcher.rename(row)
        continues = "id" in last and fields.get("id") == last["id"]
        if matcher.key in fields or (continues and "aliases" in fields):
            last = {matcher.key: last.get(matcher.key)} | fields
            yield place, to_record(last, kind, place)
        elif continues:
            # Shops give each further variant or picture of a product such a row.
            continuations += 1
        else:
            raise matcher.no_key(place, row)
    if continuations:
        logger.warning(
            "%s: left out %d rows that repeat the id above them, with no %s.",
            path,
            continuations,
            matcher.key,
        )
    matcher.report()
