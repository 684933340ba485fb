"""The knowledge base: entities, and the names by which they are known."""
