"""The prefix that keeps our names apart from a target's own, and the words that take it."""

import secrets
from collections.abc import Sequence

from redquake_reference.engine import Command

_CHANNELS_FIRST = {"PUBLISH", "SPUBLISH"}


def new_prefix(*, as_tag: bool = False) -> bytes:
    """As a hash tag, it puts every key on one shard."""
    return (b"redquake:{%b}:" if as_tag else b"redquake:%b:") % secrets.token_hex(6).encode()


def name_positions(entry: Command, command: Sequence[bytes]) -> set[int]:
    """Of its keys, channels and patterns."""
    positions = set(entry.key_positions(command))
    after_name = range(entry.name_words, len(command))
    if entry.group == "pubsub":
        positions.update(after_name[:1] if entry.name in _CHANNELS_FIRST else after_name)
    elif entry.name == "KEYS":
        positions.update(after_name)
    elif entry.name == "SCAN":
        positions.update(at for at in after_name if command[at - 1].upper() == b"MATCH")
    elif entry.name.startswith("SORT"):
        positions.update(at for at in after_name if b"*" in command[at])
    return positions
