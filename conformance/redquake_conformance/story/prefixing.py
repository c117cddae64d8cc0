"""Puts every key, channel and pattern of a command under a run's prefix."""

import re
from functools import lru_cache

from redquake_conformance.story.notices import channel_under_prefix
from redquake_conformance.story.steps import EMPTY_KEY, Words, inquiry_start
from redquake_reference.engine import find_command
from redquake_worlds.external.naming import name_positions

# The generators' names. One that a broken command moves out of its place is prefixed all the same,
# since a target may read that command in its own way.
OUR_NAME = re.compile(rb"(k|ch)[\d*?\[\\]")
_BEFORE_NAME_IN_RULE = re.compile(rb"(?<![^ (])((?:%\w*)?~|&)(?=k|ch)")
_SUBSCRIPTIONS = frozenset({"SUBSCRIBE", "PSUBSCRIBE", "UNSUBSCRIBE", "PUNSUBSCRIBE"})


def key_under_prefix(key: bytes, prefix: bytes) -> bytes:
    return b"" if key == EMPTY_KEY else prefix + key


@lru_cache(maxsize=128)  # each step is asked for several times
def under_prefix(command: Words, prefix: bytes) -> Words:
    entry = find_command(command)
    if entry is None:
        return command
    if entry.name == "ACL SETUSER":
        return tuple(_BEFORE_NAME_IN_RULE.sub(rb"\g<1>" + prefix, word) for word in command)
    if " " in entry.name and (start := inquiry_start(command)):
        return (*command[:start], *under_prefix(command[start:], prefix))
    if entry.name in _SUBSCRIPTIONS:
        return (command[0], *(channel_under_prefix(word, prefix) for word in command[1:]))
    positions = name_positions(entry, command)
    if entry.name == "CLIENT TRACKING":
        positions = {at + 1 for at, word in enumerate(command) if word.upper() == b"PREFIX"}
    words = list(command)
    for at, word in enumerate(command):
        if at in positions or OUR_NAME.match(word):
            words[at] = key_under_prefix(word, prefix)
    return tuple(words)
