"""The bundled server with wrong events or invalidations: `notice_bugs.py BUG.. --port N`.

A bug is `COMMAND:FAULT`, and any fault goes with any command. `expiry` stands for the server's
own deletion of what has expired.
"""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from itertools import takewhile
from typing import Any
from unittest.mock import patch

from redquake.cli import app
from redquake_reference.engine import Engine, notifications
from redquake_reference.engine.notifications import CLASS_OF
from redquake_reference.engine.tracking import Tracker

Fault = Callable[[], AbstractContextManager[object]]

_SEND = notifications.send_message  # type: ignore[attr-defined]
_SEND_INVALIDATION = Tracker._send


def _events(change: Callable[[list[Any]], list[Any]]) -> Fault:
    def fault() -> ExitStack:
        held: list[Any] = []
        stack = ExitStack()
        stack.callback(lambda: [_SEND(*each) for each in change(held)])
        stack.enter_context(patch.object(notifications, "send_message", lambda *a: held.append(a)))
        return stack

    return fault


def _is_del(message: Any) -> bool:
    return bool(message[3] == b"del" or message[2].endswith(b":del"))


def _misnamed(message: Any) -> Any:
    engine, kind, channel, text = message
    if channel.startswith(notifications.KEYSPACE):
        return engine, kind, channel, text + b"x"
    return engine, kind, channel + b"x", text


def _twice(*given: Any) -> None:
    _SEND_INVALIDATION(*given)
    _SEND_INVALIDATION(*given)


FAULTS: dict[str, Fault] = {
    "drops-events": _events(lambda held: []),
    "drops-del": _events(lambda held: [each for each in held if not _is_del(each)]),
    "doubles-events": _events(lambda held: held * 2),
    "misnames-events": _events(lambda held: list(map(_misnamed, held))),
    "del-comes-first": _events(lambda held: sorted(held, key=lambda each: not _is_del(each))),
    "wrong-class": lambda: patch.dict(CLASS_OF, dict.fromkeys(CLASS_OF, "g")),
    "does-not-invalidate": lambda: patch.object(Tracker, "invalidate", lambda *given: None),
    "invalidates-twice": lambda: patch.object(Tracker, "_send", _twice),
    "is-not-tracked": lambda: patch.object(Tracker, "end_command", lambda *given: None),
}


def plant(bug: str) -> None:
    name, _, fault = bug.partition(":")
    method = "expire_due" if name == "expiry" else "_run"
    real = getattr(Engine, method)

    def faulty(engine: Engine, *given: Any) -> Any:
        if name != "expiry" and given[1].name != name:
            return real(engine, *given)
        with FAULTS[fault]():
            return real(engine, *given)

    setattr(Engine, method, faulty)


if __name__ == "__main__":
    for each in takewhile(lambda word: not word.startswith("-"), sys.argv[1:]):
        plant(each)
    app(["serve", *sys.argv[sys.argv.index("--port") :]])
