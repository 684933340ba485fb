"""Score a linker: metrics, intervals, comparisons and lists of errors."""
