"""Checks of one simple promise each, in the shapes that Jepsen uses."""
