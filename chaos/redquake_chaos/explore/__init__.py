"""Proposes stories, and shrinks those that fail."""
