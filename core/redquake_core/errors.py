class UsageError(Exception):
    """Wrong use, bad input or an unreachable target: one line for the user, and exit 2."""
