"""How threads come into the corpus."""
