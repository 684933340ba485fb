"""Store each id's source with it, and note the models that drafted an imported thread.

Which wiki or catalogue gave the ids of older labels was not kept. Their source stays empty until
`db.kb.references` finds one in which ids and titles agree.
"""

import sqlalchemy as sa
from alembic import op

revision = "corpus_0005"
down_revision = "corpus_0004"


def _note_sites_of_the_forgotten() -> None:
    """A digest does not tell its site, so it may be any."""
    connection = op.get_bind()
    if connection.scalar(sa.text("SELECT count(*) FROM forgotten")):
        tables = " UNION ".join(f"SELECT site FROM {t}" for t in ("threads", "users", "topics"))
        names = {site: [site] for site in connection.scalars(sa.text(tables))}
        insert = sa.text("INSERT INTO state (key, value) VALUES ('site names', :names)")
        connection.execute(insert.bindparams(sa.bindparam("names", names, sa.JSON())))


def upgrade() -> None:
    for column in ("wiki", "wikidata", "catalogue"):
        op.add_column("labels", sa.Column(column, sa.Text(), nullable=True))
    op.add_column("threads", sa.Column("drafted_by", sa.JSON(none_as_null=True), nullable=True))
    _note_sites_of_the_forgotten()
    # A dump's folder was taken for a host, whatever its name.
    op.execute(
        "UPDATE users SET url = NULL WHERE site NOT LIKE '%.%' "
        "AND url LIKE 'https://' || site || '/users/%'"
    )
    op.execute(
        "UPDATE posts SET url = NULL WHERE EXISTS (SELECT 1 FROM threads "
        "WHERE threads.id = posts.thread_id AND site NOT LIKE '%.%' "
        "AND posts.url LIKE 'https://' || site || '/_/%')"
    )
    # A language model's reply that was cut short was cached as one outside the list.
    op.execute("DELETE FROM state WHERE key LIKE 'llm %' AND CAST(value AS TEXT) = '-1'")
