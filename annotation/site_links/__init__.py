"""Links for a whole corpus: what reviewers decided, and a model's guesses for the rest."""
