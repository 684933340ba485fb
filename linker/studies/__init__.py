"""The paper's studies: variants of a model, compared by cross-validation."""
