"""Each line of a history is a client, when it asked and heard (in ms), and what happened."""

import pytest

from redquake_checkers.lock_service import LOST, check_lock_service
from redquake_core.history import NS_PER_MS, Event

LEASE_MS = 100


def grant(client, asked_ms, token, depth=1, heard_ms=None):
    got = {"token": token, "depth": depth, "deadline_ns": (asked_ms + LEASE_MS) * NS_PER_MS}
    return client, asked_ms, heard_ms, "acquire", {}, "ok", got


def release(client, asked_ms, token, depth=0):
    return client, asked_ms, None, "release", {"token": token}, "ok", {"depth": depth}


def lost(client, asked_ms, token):
    return client, asked_ms, None, "release", {"token": token}, "fail", {}


def unknown(client, asked_ms, f, **asked):
    return client, asked_ms, None, f, asked, "info", {}


def read(asked_ms, last_token, depth):
    seen = {"token": last_token if depth else None, "depth": depth, "last_token": last_token}
    return 9, asked_ms, None, "read", {}, "ok", seen


def verdict(calls):
    events = []
    for process, (client, asked_ms, heard_ms, f, asked, outcome, got) in enumerate(calls):
        value = {"owner": client, **asked}
        events.append((asked_ms, process, "invoke", f, value, None))
        error = LOST if outcome == "fail" else None
        events.append((heard_ms or asked_ms + 1, process, outcome, f, value | got, error))
    events.sort(key=lambda event: event[0])
    history = [Event(at, ms * NS_PER_MS, *rest) for at, (ms, *rest) in enumerate(events)]
    return check_lock_service(history).verdict


HELD = grant(0, 0, token=1)

VALID = {
    "handed on": [HELD, read(5, 1, depth=1), release(0, 10, 1), read(15, 1, 0), grant(1, 20, 2)],
    "nested": [HELD, grant(0, 10, 1, depth=2), release(0, 20, 1, depth=1), release(0, 30, 1)],
    "a wait that began during a hold": [HELD, grant(1, 5, 2, heard_ms=20), release(0, 10, 1)],
    "ran out": [HELD, read(100, 1, 0), lost(0, 110, 1), grant(1, 120, 2)],
    "ran out late": [HELD, read(500, 1, 1), release(0, 510, 1)],
    "an unknown release": [HELD, unknown(0, 10, "release", token=1), grant(1, 20, 2)],
    "an unknown acquire that took a token": [unknown(0, 0, "acquire"), grant(1, 10, 2)],
    "an unknown acquire that did not": [unknown(0, 0, "acquire"), grant(1, 10, 1)],
    "a withdrawn acquire": [HELD, unknown(0, 5, "acquire"), read(10, 1, 2), release(0, 20, 1)],
}

INVALID = {
    "two holders": [HELD, grant(1, 10, 2)],
    "another's hold deepened": [HELD, grant(1, 10, 1, depth=2)],
    "a repeated token": [HELD, release(0, 10, 1), grant(1, 20, 1)],
    "a token that nobody took": [HELD, release(0, 10, 1), grant(1, 20, 3)],
    "an acquire applied twice": [grant(0, 0, 1, depth=2)],
    "a release applied twice": [HELD, grant(0, 10, 1, depth=2), release(0, 20, 1, depth=0)],
    "lost within its lease": [HELD, lost(0, 10, 1)],
    "free within its lease": [HELD, read(50, 1, 0)],
    "a read from before the grant": [HELD, read(500, 0, 0)],
    "a read from before the release": [HELD, release(0, 10, 1), read(20, 1, 1)],
    "held again after it ran out": [HELD, read(200, 1, 0), read(210, 1, 1)],
    "an unknown release applied twice": [
        HELD,
        grant(0, 5, 1, depth=2),
        unknown(0, 10, "release", token=1),
        read(20, 1, 0),
    ],
}


@pytest.mark.parametrize("name", VALID)
def test_valid(name):
    assert verdict(VALID[name]) == "valid"


@pytest.mark.parametrize("name", INVALID)
def test_invalid(name):
    assert verdict(INVALID[name]) == "invalid"
