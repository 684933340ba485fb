"""Ways to choose among a mention's candidates, one to a file."""
