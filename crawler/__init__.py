"""Bring outside data in: Q&A sites and Wikipedia."""
