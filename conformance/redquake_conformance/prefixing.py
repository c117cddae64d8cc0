"""Puts every key, channel and pattern of a command under a run's prefix."""

import re
import secrets

from redquake_conformance.steps import Words
from redquake_reference.engine import find_command

# The generators' names. One that a broken command moves out of its place is prefixed all the same,
# since a target may read that command in its own way.
OUR_NAME = re.compile(rb"(k|ch)[\d*?\[\\]")

_CHANNELS_FIRST = {"PUBLISH", "SPUBLISH"}


def new_prefix(*, as_tag: bool = False) -> bytes:
    """As a hash tag, it puts every key on one shard."""
    return (b"redquake:{%b}:" if as_tag else b"redquake:%b:") % secrets.token_hex(6).encode()


def under_prefix(command: Words, prefix: bytes) -> Words:
    entry = find_command(command)
    if entry is None:
        return command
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
    return tuple(
        prefix + word if at in positions or OUR_NAME.match(word) else word
        for at, word in enumerate(command)
    )
