"""Finds keys that follow an option's name, as in `STORE key`."""

from collections.abc import Container, Iterator, Sequence


def option_values(arguments: Sequence[bytes], first: int, names: Container[bytes]) -> Iterator[int]:
    """The positions of the words that these options take, where options start at `first`."""
    position = first
    while position + 1 < len(arguments):
        if arguments[position].upper() in names:
            position += 1
            yield position
        position += 1
