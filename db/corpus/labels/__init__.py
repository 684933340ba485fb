"""Pre-links, review tasks, and which label stands."""
