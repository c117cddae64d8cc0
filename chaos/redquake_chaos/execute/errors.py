class WorkersLost(Exception):
    """A search has no processes left to run on. The message says what became of them."""
