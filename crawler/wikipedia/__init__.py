"""Build a knowledge base from Wikipedia's XML dumps."""
