"""Other tools' dataset formats."""
