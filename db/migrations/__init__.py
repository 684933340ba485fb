"""Alembic migrations: one folder of numbered versions for each kind of database."""
