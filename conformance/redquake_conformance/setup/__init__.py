"""Opens a target, and learns what it can be sent."""
