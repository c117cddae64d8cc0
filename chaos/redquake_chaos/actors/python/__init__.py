"""A user's Python code as a client."""
