"""Create, upgrade and write to a knowledge base."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import cast

from sqlalchemy import Connection

from db.errors import explain_sqlite
from db.migrations.engine import make_engine, migrate, sqlite_url
from db.text.languages import lemma_key

# Half a link at most, so that no link is counted twice.
_LEMMA_STEPS = (
    """CREATE TEMP TABLE lemmas AS
       SELECT lemma_key(name) AS lemma, key, name, title, min(weight, 0.5) AS weight FROM senses""",
    "DELETE FROM lemmas WHERE lemma IN (key, '')",
    "INSERT OR IGNORE INTO senses SELECT lemma, name, title, 0, weight FROM lemmas",
    """INSERT OR IGNORE INTO names
       SELECT length(lemma), lemma, backwards(lemma), max(link_probability) FROM lemmas
       JOIN names ON names.length = length(lemmas.key) AND names.key = lemmas.key GROUP BY lemma""",
    "DROP TABLE lemmas",
)


@contextmanager
def transaction(path: Path) -> Iterator[Connection]:
    engine = make_engine(sqlite_url(path))
    try:
        with engine.execution_options(writes=True).begin() as connection:
            yield connection
    except sqlite3.Error as error:
        explain_sqlite(error, path)
        raise
    finally:
        engine.dispose()


def driver_of(connection: Connection) -> sqlite3.Connection:
    return cast(sqlite3.Connection, connection.connection.driver_connection)


def add_lemma_keys(connection: Connection, language: str) -> None:
    """List each name under its words' base forms too, where an inflected mention will look."""
    driver = driver_of(connection)
    driver.create_function("lemma_key", 1, partial(lemma_key, language=language))
    driver.create_function("backwards", 1, lambda key: key[::-1])
    for step in _LEMMA_STEPS:
        driver.execute(step)


def create_knowledge_base(path: Path) -> None:
    """Make an empty knowledge base, or bring an existing one to the current version."""
    engine = make_engine(sqlite_url(path))
    try:
        migrate(engine, "kb")
    finally:
        engine.dispose()
