"""Remembered labels: what is kept, and how the three stages use it."""
