"""Give a catalogue's entries their titles. The id outlives a name, and tells namesakes apart."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping

from sqlalchemy import Connection, delete, select

from db.common.batches import batched
from db.kb.entity_lists import Row
from db.kb.own_rows import rows_with, store_rows
from db.kb.tables import OwnEntityRow, PageRow, RedirectRow


def _qualified(row: Row) -> str:
    return f"{row['name']} ({row['id']})"


def _pages_named(connection: Connection, names: Collection[str]) -> dict[str, int | None]:
    page_ids: dict[str, int | None] = {}
    for batch in batched(names):
        redirects = select(RedirectRow.title).where(RedirectRow.title.in_(batch))
        pages = select(PageRow.title, PageRow.page_id).where(PageRow.title.in_(batch))
        page_ids |= dict.fromkeys(connection.scalars(redirects))
        page_ids |= {row.title: row.page_id for row in connection.execute(pages)}
    return page_ids


def _titled(connection: Connection, rows: Collection[Row]) -> Iterator[Row]:
    """An entry that shares its name with another, or with a page, gets its id in brackets."""
    uses = Counter(row["name"] for row in rows) + Counter(map(_qualified, rows))
    pages = _pages_named(connection, {row["name"] for row in rows})
    for row in rows:
        name = row["name"]
        is_other_page = name in pages and (row["page_id"] is None or row["page_id"] != pages[name])
        yield row | {"title": _qualified(row) if uses[name] > 1 or is_other_page else name}


def _concerned(connection: Connection, new: Collection[Row], ids: Collection[str]) -> list[Row]:
    """Load the rows with these ids, and all that compete with any of them for a title."""
    stored = {row["title"]: row for row in rows_with(connection, OwnEntityRow.id, ids)}
    rows, asked = [*new, *stored.values()], set[str]()
    while names := {name for row in rows for name in (row["name"], _qualified(row))} - asked:
        asked |= names
        rows = [
            row
            for column in (OwnEntityRow.name, OwnEntityRow.title)
            for row in rows_with(connection, column, names)
            if row["id"]
        ]
        stored |= {row["title"]: row for row in rows}
    return list(stored.values())


def store_entries(
    connection: Connection, entries: Mapping[str, Row], removed: Collection[str], language: str
) -> list[str]:
    """Store and remove entries by id, retire their former titles, and return all that changed."""
    ids = {*entries, *removed}
    stored = {row["title"]: row for row in _concerned(connection, entries.values(), ids)}
    live = {row["id"]: row for row in stored.values() if not (row["retired"] or row["id"] in ids)}
    live |= entries
    rows = {row["title"]: row for row in _titled(connection, live.values())}
    # Those that were live come last, so that a dropped entry is known by its last title.
    for old in sorted(stored.values(), key=lambda row: not row["retired"]):
        if old["title"] not in rows:
            rows[old["title"]] = old | {"retired": True}
        elif old["id"] not in live:
            rows.setdefault(_qualified(old), old | {"title": _qualified(old), "retired": True})
    changed = {title: row for title, row in rows.items() if row != stored.get(title)}
    store_rows(connection, changed.values(), language)
    # A former title must not hide Wikipedia's page of that name.
    former = [title for title, row in rows.items() if row["retired"] and not row["page_id"]]
    for batch in batched(former):
        pages = select(PageRow.title).where(PageRow.title.in_(batch))
        connection.execute(delete(OwnEntityRow).where(OwnEntityRow.title.in_(pages)))
    return list(changed)
