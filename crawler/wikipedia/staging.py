"""The rows extracted so far, on disk. A chunk and the note that it is done commit together."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from crawler.wikipedia.extraction import Extract

_SCHEMA = """
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS chunks (file INTEGER, counts TEXT, latest_edit TEXT);
    CREATE TABLE IF NOT EXISTS raw_pages (page_id, title, description, short, is_disambiguation);
    CREATE TABLE IF NOT EXISTS raw_redirects (title TEXT, target TEXT);
    CREATE TABLE IF NOT EXISTS raw_names (key TEXT, name TEXT, target TEXT, links, weight);
    CREATE TABLE IF NOT EXISTS raw_excerpts (lot, title, content);
    CREATE TABLE IF NOT EXISTS raw_templates (name TEXT, uses TEXT);
    CREATE TABLE IF NOT EXISTS raw_lists (title, key, templates, entries);
    CREATE TABLE IF NOT EXISTS samples (words BLOB);
    CREATE TABLE IF NOT EXISTS items (page_id INTEGER PRIMARY KEY, wikidata TEXT);
    CREATE TABLE IF NOT EXISTS flagged (page_id INTEGER PRIMARY KEY);
"""


class Staging:
    def __init__(self, path: Path) -> None:
        self.connection = sqlite3.connect(path)
        self.connection.executescript(_SCHEMA)

    def close(self) -> None:
        self.connection.close()

    def add_page_props(self, rows: Iterable[tuple[int, str | None]]) -> None:
        if self.connection.execute("SELECT 1 FROM items").fetchone():
            return
        with self.connection as connection:
            for page_id, item in rows:
                if item is None:
                    connection.execute("INSERT OR IGNORE INTO flagged VALUES (?)", (page_id,))
                else:
                    connection.execute("INSERT OR IGNORE INTO items VALUES (?,?)", (page_id, item))

    def disambiguation_ids(self) -> frozenset[int]:
        return frozenset(row[0] for row in self.connection.execute("SELECT page_id FROM flagged"))

    def chunks_done(self, file: int) -> int:
        done = self.connection.execute("SELECT count(*) FROM chunks WHERE file = ?", (file,))
        return int(done.fetchone()[0])

    def add(self, file: int, extract: Extract) -> None:
        with self.connection as connection:
            connection.executemany("INSERT INTO raw_pages VALUES (?,?,?,?,?)", extract.pages)
            connection.executemany("INSERT INTO raw_redirects VALUES (?,?)", extract.redirects)
            connection.executemany("INSERT INTO raw_names VALUES (?,?,?,?,?)", extract.names)
            connection.executemany("INSERT INTO raw_excerpts VALUES (?,?,?)", extract.excerpts)
            connection.executemany("INSERT INTO raw_templates VALUES (?,?)", extract.templates)
            connection.executemany("INSERT INTO raw_lists VALUES (?,?,?,?)", extract.lists)
            connection.execute("INSERT INTO samples VALUES (?)", (extract.sample,))
            done = (file, json.dumps(extract.counts), extract.latest_edit)
            connection.execute("INSERT INTO chunks VALUES (?,?,?)", done)

    def counts(self) -> Counter[str]:
        rows = self.connection.execute("SELECT counts FROM chunks")
        return sum((Counter(json.loads(row[0])) for row in rows), Counter())

    def latest_edit(self) -> str:
        return self.connection.execute("SELECT max(latest_edit) FROM chunks").fetchone()[0] or ""
