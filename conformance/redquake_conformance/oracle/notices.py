"""How the notices that one connection got differ from those that it should have got."""

from collections import Counter
from collections.abc import Iterator, Sequence
from enum import Flag, auto
from typing import NamedTuple

from redquake_conformance.oracle.compare import Mismatch
from redquake_conformance.replies import plain
from redquake_reference.engine.notifications import KEYSPACE
from redquake_reference.engine.tracking import CHANNEL
from redquake_reference.wire import Reply

DROPS_EVENT = Mismatch("value", "drops an event")
ADDS_EVENT = Mismatch("value", "sends an event too many")
WRONG_EVENT = Mismatch("value", "sends the wrong event")
MISORDERS_EVENTS = Mismatch("value", "sends its events in the wrong order")
DROPS_INVALIDATION = Mismatch("value", "drops an invalidation")
ADDS_INVALIDATION = Mismatch("value", "sends an invalidation too many")
INVALIDATES_EARLY = Mismatch("value", "sends its own invalidation before its reply")
NOT_A_PUSH = Mismatch("type", "sends a notice that is not a push in RESP3")

OF_EVENTS = (DROPS_EVENT, ADDS_EVENT, WRONG_EVENT, MISORDERS_EVENTS)
OF_NOTICES = (*OF_EVENTS, DROPS_INVALIDATION, ADDS_INVALIDATION, INVALIDATES_EARLY, NOT_A_PUSH)

EVERY_KEY, _BROKEN_REDIRECT = b"<every key>", b"<broken redirect>"


class Leeway(Flag):
    """What Redis leaves open."""

    NONE = 0
    MISSES = auto()  # which `keymiss` events come
    REPEATED_MISSES = auto()  # some commands look a key up twice
    EXPIRY = auto()  # keys expire in any order, and fields in any number of batches
    INVALIDATIONS = auto()


class Event(NamedTuple):
    key: bytes
    name: bytes
    channel: bytes


class Verdict(NamedTuple):
    mismatch: Mismatch
    key: bytes
    may_be_late: bool = False  # something is missing


def compare_notices(
    expected: Sequence[Reply], actual: Sequence[Reply], leeway: Leeway
) -> Verdict | None:
    if expected == actual:  # the usual case, quickly
        return None
    wanted, given = _events(expected, leeway), _events(actual, leeway)
    if wanted != given:
        missing, extra = Counter(wanted) - Counter(given), Counter(given) - Counter(wanted)
        if missing:
            is_short = len(given) < len(wanted)
            return Verdict(WRONG_EVENT if extra else DROPS_EVENT, next(iter(missing)).key, is_short)
        if extra:
            return Verdict(ADDS_EVENT, next(iter(extra)).key)
        moved = next(one for one, other in zip(wanted, given, strict=True) if one != other)
        return Verdict(MISORDERS_EVENTS, moved.key)
    if Leeway.INVALIDATIONS in leeway:
        return None
    due, sent = Counter(invalidated(expected)), Counter(invalidated(actual))
    if Leeway.EXPIRY in leeway:
        due, sent = Counter(list(due)), Counter(list(sent))
    if due - sent:
        return Verdict(DROPS_INVALIDATION, next(iter(due - sent)), may_be_late=True)
    return Verdict(ADDS_INVALIDATION, next(iter(sent - due))) if sent - due else None


def _events(notices: Sequence[Reply], leeway: Leeway) -> list[Event]:
    events: list[Event] = []
    for *_, channel, text in (plain(each) for each in notices):
        if not channel.startswith(b"__key"):
            continue
        names = channel.partition(b":")[2], text if isinstance(text, bytes) else b""
        key, name = names if channel.startswith(KEYSPACE) else names[::-1]
        event = Event(key, name, channel)
        may_repeat = {b"keymiss": Leeway.REPEATED_MISSES, b"hexpired": Leeway.EXPIRY}.get(name)
        is_repeat = may_repeat is not None and may_repeat in leeway and event in events
        if not is_repeat and not (name == b"keymiss" and Leeway.MISSES in leeway):
            events.append(event)
    if Leeway.EXPIRY in leeway:
        events.sort(key=lambda event: (event.key, event.channel.partition(b":")[0][11:]))
    elif Leeway.REPEATED_MISSES in leeway:
        events.sort(key=lambda event: (0, event) if event.name == b"keymiss" else (1,))
    return events


def is_miss(notice: Reply) -> bool:
    return any(event.name == b"keymiss" for event in _events([notice], Leeway.NONE))


def invalidated(notices: Sequence[Reply]) -> Iterator[bytes]:
    """A server may put any number of keys in one message, in any order."""
    for *_, kind, keys in (plain(each) for each in notices):
        if kind == b"tracking-redir-broken":
            yield _BROKEN_REDIRECT
        elif kind in (b"invalidate", CHANNEL) and keys is None:
            yield EVERY_KEY
        elif kind in (b"invalidate", CHANNEL) and isinstance(keys, list):
            yield from (key for key in keys if isinstance(key, bytes))
