"""Candidates to links: examples, features, auxiliary texts, and one module for each preset."""
