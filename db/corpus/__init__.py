"""The corpus: crawled threads, their mentions, and every label ever given."""
