"""Find misspelled names through the index of names, never by a scan.

A typo in one half of a name leaves the other half whole. So the intended name sorts close to
the typed one, among names of its length, either forwards or backwards.
"""

from rapidfuzz import process
from rapidfuzz.distance import OSA

from db.kb.store import KnowledgeBase

MIN_LETTERS = 5
MAX_LETTERS = 100
# A name of this many letters may have a second typo, if both are in one half.
TWO_TYPOS_FROM = 12
NEIGHBOURS = 300
MAX_MATCHES = 5

_AROUND = """
    SELECT * FROM (SELECT key FROM names WHERE length = ? AND {0} >= ? AND {0} < ?
                   ORDER BY {0} DESC LIMIT {1})
    UNION ALL
    SELECT * FROM (SELECT key FROM names WHERE length = ? AND {0} >= ? AND {0} < ?
                   ORDER BY {0} LIMIT {1})
"""


def near_misses(kb: KnowledgeBase, key: str) -> list[str]:
    """Return the keys nearest to `key`, if any is within a typo or two."""
    if not MIN_LETTERS <= len(key) <= MAX_LETTERS:
        return []
    statements: list[str] = []
    parameters: list[object] = []
    for column, typed in (("key", key), ("backwards", key[::-1])):
        half = typed[: (len(key) - 1) // 2]
        for length in range(len(key) - 1, len(key) + 2):
            statements.append(_AROUND.format(column, NEIGHBOURS))
            parameters += [length, half, typed, length, typed, half + "\U0010ffff"]
    sql = f"SELECT group_concat(key, char(10)) FROM ({' UNION ALL '.join(statements)})"
    neighbours = sorted(set((kb.query(sql, *parameters)[0][0] or "").split("\n")))
    typos = 2 if len(key) >= TWO_TYPOS_FROM else 1
    matches = process.extract(
        key, neighbours, scorer=OSA.distance, score_cutoff=typos, limit=MAX_MATCHES
    )
    return [match for match, distance, _ in matches if distance == matches[0][1]]
