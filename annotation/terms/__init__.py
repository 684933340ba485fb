"""Find the terms that a site uses and its knowledge base lacks."""
