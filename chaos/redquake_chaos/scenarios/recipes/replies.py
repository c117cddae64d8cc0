"""Picking a reply apart. A path is a place in each of its nested lists."""

from redquake_reference.wire import Reply


def part_of(reply: Reply, *path: int) -> Reply:
    """None if a list on the way is nil or empty."""
    for place in path:
        reply = reply[place] if isinstance(reply, list) and reply else None
    return reply


def bytes_in(reply: Reply, *path: int) -> bytes:
    part = part_of(reply, *path)
    assert isinstance(part, bytes)
    return part


def number_in(reply: Reply, *path: int) -> int | None:
    part = part_of(reply, *path)
    return int(part) if isinstance(part, bytes | int) else None
