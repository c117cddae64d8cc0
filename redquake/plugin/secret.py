from redquake_core.text import hide_passwords


class SecretUrl(str):
    """pytest shows a failed test's arguments, by their `repr`."""

    def __repr__(self) -> str:
        return repr(hide_passwords(str(self)))
