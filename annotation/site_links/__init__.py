"""Links for a whole corpus: what people labelled, and a model's predictions for the rest."""
