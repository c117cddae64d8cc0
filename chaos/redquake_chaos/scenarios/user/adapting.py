"""For adapters: what a user's object must have, and what it may give."""

from redquake_core.errors import UsageError


def require_methods(built: object, *methods: str) -> None:
    for method in methods:
        if not callable(getattr(built, method, None)):
            raise UsageError(f"the factory gave a {type(built).__name__}, which has no {method}")


def whole_number_or_text(value: object, rule: str) -> int | str:
    """4, "4" and b"4" are one thing, since Redis gives back a number as bytes."""
    if isinstance(value, bytes):
        value = value.decode("latin-1")
    if isinstance(value, str):
        return int(value) if value.removeprefix("-").isdecimal() else value
    if type(value) is not int:
        raise UsageError(f"{rule}, not a {type(value).__name__}")
    return value


def yes_or_no(answer: object, method: str) -> bool:
    """Anything looser, such as a list of replies, would read as a yes whatever it said."""
    if answer is not None and answer not in (False, True):
        raise UsageError(f"{method} must give True or False, not {answer!r:.80}")
    return bool(answer)
