"""Characters, names, titles and languages."""
