"""The first format of the knowledge base."""

import sqlalchemy as sa
from alembic import op

revision = "kb_0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "info",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("value", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_table(
        "names",
        sa.Column("length", sa.Integer(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("backwards", sa.Text(), nullable=False),
        sa.Column("link_probability", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("length", "key"),
        sqlite_with_rowid=False,
    )
    op.create_index("ix_names_backwards", "names", ["length", "backwards"])
    op.create_table(
        "own_entities",
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("description", sa.Text(), nullable=False),
        sa.Column("page_id", sa.Integer(), nullable=True),
        sa.Column("wikidata", sa.Text(), nullable=True),
        sa.Column("aliases", sa.JSON(), nullable=False),
        sa.Column("anchors", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("title"),
    )
    op.create_index("ix_own_entities_page_id", "own_entities", ["page_id"])
    op.create_table(
        "pages",
        sa.Column("page_id", sa.Integer(), nullable=False),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("description", sa.Text(), nullable=False),
        sa.Column("short_description", sa.Text(), nullable=True),
        sa.Column("wikidata", sa.Text(), nullable=True),
        sa.Column("is_disambiguation", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("page_id"),
        sa.UniqueConstraint("title"),
    )
    op.create_table(
        "redirects",
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("target", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("title"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "senses",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("own", sa.Boolean(), nullable=False),
        sa.Column("weight", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("key", "name", "title", "own"),
        sqlite_with_rowid=False,
    )
