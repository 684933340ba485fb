"""Add the index of entities by their words, and the sample of links in context.

Version 4 fills the index. The sample needs the dump.
"""

import sqlalchemy as sa
from alembic import op

revision = "kb_0002"
down_revision = "kb_0001"


def upgrade() -> None:
    op.create_table(
        "popularity",
        sa.Column("rank", sa.Integer(), primary_key=True),
        sa.Column("title", sa.Text(), nullable=False, unique=True),
        sa.Column("links", sa.Integer(), nullable=False),
        sa.Column("aliases", sa.Integer(), nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "excerpts",
        sa.Column("title", sa.Text(), primary_key=True),
        sa.Column("content", sa.Text(), nullable=False),
    )
    op.execute(
        "CREATE VIRTUAL TABLE entity_words USING fts5(title, aliases, compact, content='', "
        'columnsize=0, tokenize="porter unicode61 remove_diacritics 2 '
        "categories 'L* N* M*' tokenchars '+#'\")"
    )
