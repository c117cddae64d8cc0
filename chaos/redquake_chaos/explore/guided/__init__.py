"""Guided search: it keeps stories that reached something new, and mutates those."""
