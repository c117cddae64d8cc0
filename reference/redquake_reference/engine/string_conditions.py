"""IFEQ and its kin: conditions on what a string holds."""

from redquake_reference.wire import Error

COMPARISONS = (b"IFEQ", b"IFNE", b"IFDEQ", b"IFDNE")
_DIGEST_DIGITS = 16


def digest(value: bytes) -> bytes:
    from xxhash import xxh3_64_hexdigest  # few servers are ever asked for a digest

    return xxh3_64_hexdigest(value).encode()


def comparison_holds(comparison: bytes, operand: bytes, value: bytes | None) -> bool:
    """A missing key equals nothing."""
    wants_equal = comparison.endswith(b"EQ")
    if value is None:
        return not wants_equal
    if comparison.startswith(b"IFD"):
        if len(operand) != _DIGEST_DIGITS:
            raise Error(f"ERR must be exactly {_DIGEST_DIGITS} hexadecimal characters")
        value, operand = digest(value), operand.lower()
    return (value == operand) == wants_equal
