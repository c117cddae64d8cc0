"""Scenarios, and the search for stories that break them."""
