"""Find mentions, pre-link them, and have them reviewed in Label Studio."""
