"""Give each catalogue a key for labels to keep, and let an own title outrank an alias."""

import hashlib
import sqlite3
from typing import cast

import sqlalchemy as sa
from alembic import op

from db.kb.word_index import index_all

revision = "kb_0004"
down_revision = "kb_0003"

_WEIGHTS = (
    """UPDATE senses SET weight = 0.75 FROM own_entities
       WHERE own AND weight = 0.5
       AND senses.title = own_entities.title AND senses.name = own_entities.name""",
    """UPDATE senses SET weight = 0.5 / spellings FROM (
           SELECT key, title, count(*) AS spellings FROM senses
           WHERE own AND weight = 0.5 GROUP BY key, title
       ) AS aliases
       WHERE own AND weight = 0.5 AND senses.key = aliases.key AND senses.title = aliases.title""",
)


def _register_catalogues(connection: sqlite3.Connection) -> None:
    """They were named by their first file, with its ending."""
    files = "SELECT DISTINCT catalogue FROM own_entities WHERE id IS NOT NULL"
    for (file,) in connection.execute(files).fetchall():
        name = file.removesuffix(".gz").rpartition(".")[0] or file
        entries = "SELECT id, name FROM own_entities WHERE catalogue = ? ORDER BY id, name"
        contents = repr(connection.execute(entries, (file,)).fetchall())
        key = hashlib.sha256(contents.encode()).hexdigest()[:20]
        connection.execute("INSERT OR IGNORE INTO catalogues VALUES (?, ?)", (name, key))
        connection.execute(
            "UPDATE own_entities SET catalogue = ? WHERE catalogue = ?", (name, file)
        )


def upgrade() -> None:
    op.create_table(
        "catalogues",
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("key", sa.Text(), nullable=False),
    )
    op.create_index("ix_own_entities_name", "own_entities", ["name"])
    op.create_index("ix_pages_wikidata", "pages", ["wikidata"])
    connection = cast(sqlite3.Connection, op.get_bind().connection.driver_connection)
    connection.execute("UPDATE own_entities SET name = title WHERE name IS NULL")
    _register_catalogues(connection)
    for step in _WEIGHTS:
        connection.execute(step)
    # The first format had no index of words.
    if not connection.execute("SELECT 1 FROM popularity LIMIT 1").fetchone():
        index_all(connection)
