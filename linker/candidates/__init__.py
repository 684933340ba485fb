"""Spans to candidates: the retrievers, their indexes, and the list that is made of their offers."""
