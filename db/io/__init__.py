"""Files, tables, locks, progress and workers."""
