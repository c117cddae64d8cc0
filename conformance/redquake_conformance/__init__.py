"""Finds where a target differs from Redis."""
