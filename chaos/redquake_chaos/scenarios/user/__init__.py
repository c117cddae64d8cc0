"""Scenarios over a user's own code. Each constructor has a file, and `defining` what they share."""
