"""Runs in which the engine goes in step with the target, and says what to wait for and to read."""
