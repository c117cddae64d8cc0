"""Searching and shrinking where a story costs its real seconds, and may not play the same twice."""
