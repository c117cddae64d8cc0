"""The kinds of check that share a search's time."""
