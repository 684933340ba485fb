"""Train a model's parts, one to a file. `train` puts them together."""
