"""A random walk of two connections that track the same few keys, and change their modes."""

from collections.abc import Sequence

from redquake_conformance.generate.composer import Composer, Steps
from redquake_conformance.generate.listening import by_any_route
from redquake_conformance.generate.templates import can_send
from redquake_conformance.story.steps import Step, Words, about
from redquake_reference.engine.tracking import BCAST, OPTIN, OPTOUT

_TRACKERS = (9, 10)
_STEPS = 70
_MODES = ("", "", "OPTIN", "OPTOUT", "BCAST PREFIX k", "BCAST PREFIX k1", "BCAST PREFIX k2")
_READS = ("GET @", "GET @", "EXISTS @", "TTL @", "LLEN @")
_WRITES = ("SET @ a", "SET @ a", "APPEND @ a", "DEL @", "SETNX @ a", "EXPIRE @ 1000", "GETSET @ b")
_OTHER_COMMANDS = ("PING", "CLIENT TRACKINGINFO", "CLIENT TRACKINGINFO", "CLIENT GETREDIR", "GET")


def two_trackers(c: Composer) -> Steps:
    opening = ((b"HELLO", b"3"), (b"CLIENT", b"TRACKING", b"ON"))
    if not all(can_send(command, c.command_set) for command in opening):
        return
    for tracker in _TRACKERS:
        yield Step(tracker, opening[0])
        yield from _switch_on(c, tracker)
    for _ in range(_STEPS):
        yield from (step for step in _action(c) if can_send(step.command, c.command_set))


def _switch_on(c: Composer, tracker: int, modes: Sequence[str] = _MODES) -> Steps:
    """If it is on already, this adds a prefix, changes NOLOOP, or fails."""
    command = about(b"", f"CLIENT TRACKING ON {c.draw.pick(modes)} {c.draw.pick(('', 'NOLOOP'))}")
    if can_send(command, c.command_set):
        yield Step(tracker, command)


def _action(c: Composer) -> Steps:
    draw = c.draw
    tracker, keys = draw.pick(_TRACKERS), draw.keys[:2]
    modes, key, luck = draw.view.tracking_modes(tracker), draw.pick(keys), draw.random.random()
    write_all: Words = (b"MSET", *(word for each in keys for word in (each, b"a")))
    if luck < 0.45 and BCAST not in modes:
        if modes & {OPTIN, OPTOUT} and draw.chance(0.6):
            yield Step(tracker, (b"CLIENT", b"CACHING", b"YES" if OPTIN in modes else b"NO"))
            if draw.chance(0.25):  # which of these use it up?
                yield Step(tracker, about(key, draw.pick((*_OTHER_COMMANDS, *_WRITES))))
            elif draw.chance(0.25):
                yield from _restart_tracking(c, tracker, write_all, ("OPTIN", "OPTOUT"))
        for each in draw.pick(([key], [key], keys)):
            yield from by_any_route(c, Step(tracker, about(each, draw.pick(_READS))))
    elif luck < 0.8:
        write = draw.pick((write_all, *(about(key, line) for line in _WRITES)))
        yield from by_any_route(c, Step(draw.pick((0, tracker)), write))
    elif luck < 0.86:
        yield Step(tracker, about(key, draw.pick(_OTHER_COMMANDS)))
    elif luck < 0.88:
        yield Step(draw.pick((0, tracker)), (b"SELECT", b"%d" % draw.pick(draw.databases)))
    elif luck < 0.9:
        yield Step(draw.pick((0, tracker)), (draw.pick((b"FLUSHDB", b"FLUSHALL")),))
    elif luck < 0.96:
        yield from _restart_tracking(c, tracker, write_all, _MODES)
    else:
        yield from _switch_on(c, tracker)


def _restart_tracking(c: Composer, tracker: int, write_all: Words, modes: Sequence[str]) -> Steps:
    """No flag, prefix or answer to CLIENT CACHING may outlive the switch."""
    yield Step(tracker, (b"CLIENT", b"TRACKING", b"OFF"))
    yield Step(0, write_all)  # a server need not remember what a client read before it stopped
    yield from _switch_on(c, tracker, modes)
    if c.draw.chance(0.5):
        yield Step(tracker, (b"CLIENT", b"TRACKINGINFO"))
