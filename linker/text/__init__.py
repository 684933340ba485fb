"""Words and spans of a post, as every stage sees them."""
