"""Turns what was run into a result."""
