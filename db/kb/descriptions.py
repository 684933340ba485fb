"""Find entities by the words of their type and description, which no index holds."""

from collections.abc import Sequence

from db.kb.store import KnowledgeBase

# Reading every page of a large wiki would take seconds.
BEST_KNOWN_PAGES = 20_000

_TEXTS = f"""
    SELECT title, title || ' ' || coalesce(type, '') || ' ' || description AS text
    FROM own_entities WHERE NOT retired
    UNION ALL
    SELECT title, title || ' ' || coalesce(short_description, '') || ' ' || description
    FROM (SELECT title FROM popularity ORDER BY rank DESC LIMIT {BEST_KNOWN_PAGES})
    CROSS JOIN pages USING (title)
"""


def described_by(kb: KnowledgeBase, words: Sequence[str], limit: int) -> list[str]:
    """List own entities, and then well-known pages, whose texts hold all the words."""
    # LIKE ignores the case of ASCII letters only.
    condition = " AND ".join(["(text LIKE ? OR text LIKE ?)"] * len(words))
    patterns = [f"%{form}%" for word in words for form in (word.lower(), word.capitalize())]
    sql = f"SELECT title FROM ({_TEXTS}) WHERE {condition} LIMIT ?"
    return [title for (title,) in kb.query(sql, *patterns, limit)]
