"""How threads leave the corpus, as dataset records."""
