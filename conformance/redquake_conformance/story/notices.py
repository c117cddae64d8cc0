"""Notices: the events of keyspace notifications, and the invalidations of CLIENT TRACKING."""

import re

from redquake_conformance.story.steps import Words, name_of
from redquake_reference.engine.notifications import KEYEVENT, KEYSPACE, SETTING
from redquake_reference.engine.tracking import CHANNEL
from redquake_reference.wire import Reply

# As REDIRECT's argument, this stands for an id, which each server numbers its own way.
LAST_ID = b"<the last CLIENT ID's reply>"
SET_CLASSES = (b"CONFIG", b"SET", SETTING)

CHANNELS = (KEYSPACE, KEYEVENT, CHANNEL)
_BEFORE_THE_KEY = re.compile(rb"__keyspace@(\d+|\*)__:")
_OF_NO_KEY = re.compile(rb"__keyevent@(\d+|\*)__:[\w*-]+|__redis__:invalidate")


def is_notice(reply: Reply) -> bool:
    match reply:
        case [b"invalidate" | b"tracking-redir-broken", _]:
            return True
        case [b"message", bytes(channel), _] | [b"pmessage", _, bytes(channel), _]:
            return channel.startswith(CHANNELS)
    return False


def channel_under_prefix(channel: bytes, prefix: bytes) -> bytes:
    """The server names the channels of notices, so only a key in one takes the prefix."""
    if before := _BEFORE_THE_KEY.match(channel):
        return before[0] + prefix + channel[before.end() :]
    return channel if _OF_NO_KEY.fullmatch(channel) else prefix + channel


def sets_classes(command: Words) -> bool:
    return len(command) == 4 and command[:3] == SET_CLASSES


def subscribes_to(command: Words, *beginnings: bytes) -> bool:
    is_subscription = name_of(command) in ("SUBSCRIBE", "PSUBSCRIBE")
    return is_subscription and any(word.startswith(beginnings) for word in command)


def asks_for_notices(command: Words) -> bool:
    return name_of(command) == "CLIENT TRACKING" or subscribes_to(command, *CHANNELS)
