"""Sends steps, and records what came back. Nothing here knows what is right."""
