"""A server that the user already has: how to reach it, and the world that runs against it."""
