"""Sums that rounding cannot upset."""

from decimal import Decimal

Amount = int | Decimal


def exact(number: float) -> Amount:
    """A number as it was written, so that 0.1 and 0.2 make 0.3."""
    return number if isinstance(number, int) else Decimal(repr(number))
