"""Checks on what a user gives: a scenario's numbers, a client's methods, and their results."""

from redquake_core.errors import UsageError


def checked_count(name: str, count: int, most: int, why: str = "") -> int:
    if type(count) is not int or not 1 <= count <= most:
        raise UsageError(f"{name} must be from 1 to {most}{why}, not {count!r}")
    return count


def checked_ms(name: str, time_s: float, least_s: float, most_s: float) -> int:
    is_number = isinstance(time_s, int | float) and not isinstance(time_s, bool)
    if not (is_number and least_s <= time_s <= most_s):
        raise UsageError(f"{name} must be from {least_s} to {most_s:,} seconds, not {time_s!r}")
    return round(time_s * 1000)


def require_methods(built: object, *methods: str) -> None:
    for method in methods:
        if not callable(getattr(built, method, None)):
            raise UsageError(f"the factory gave a {type(built).__name__}, which has no {method}")


def int_or_text(value: object, rule: str) -> int | str:
    """4, "4" and b"4" are one thing, since Redis gives back a number as bytes."""
    if isinstance(value, bytes):
        value = value.decode("latin-1")
    if isinstance(value, str):
        return int(value) if value.removeprefix("-").isdecimal() else value
    if type(value) is not int:
        raise UsageError(f"{rule}, not a {type(value).__name__}")
    return value
