"""The bundled server with one bug in ACL or FUNCTION: `access_bugs.py BUG --port N`."""

import dataclasses
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from redquake.cli import app
from redquake_reference.engine import COMMANDS
from redquake_reference.engine.acl import control, needs
from redquake_reference.engine.acl.control import AccessControl
from redquake_reference.engine.acl.needs import Access
from redquake_reference.engine.acl.user import User
from redquake_reference.engine.libraries import Libraries


def needs_only(name: str, first: Access, others: Access) -> None:
    needs._ACCESS[name] = first, others


def replaces(owner: object, name: str, result: object) -> None:
    setattr(owner, name, lambda *arguments: result)


def answers_garbage(parent: bytes, word: bytes) -> None:
    table = COMMANDS[parent].subcommands
    table[word] = dataclasses.replace(table[word], run=lambda ctx, *words: [b"garbage"])


def wraps(owner: object, name: str, bug: Callable[..., Any]) -> None:
    real = getattr(owner, name)
    setattr(owner, name, lambda *arguments: bug(real, *arguments))


BUGS: dict[str, Callable[[], None]] = {
    "getdel-needs-no-read": partial(needs_only, "GETDEL", Access.WRITE, Access.WRITE),
    "copy-needs-no-write": partial(needs_only, "COPY", Access.READ, Access.ANY),
    "scripts-unchecked": partial(replaces, AccessControl, "check_in_script", None),
    "exec-unchecked": partial(replaces, AccessControl, "refusal_in_exec", None),
    "sort-patterns-unchecked": partial(replaces, AccessControl, "check_pattern", None),
    "subscriber-stays": partial(replaces, control, "_may_listen", True),
    "off-logs-in": partial(
        wraps, User, "accepts", lambda real, u, word: real(dataclasses.replace(u, is_on=True), word)
    ),
    "getuser-garbage": partial(answers_garbage, b"ACL", b"GETUSER"),
    "stats-garbage": partial(answers_garbage, b"FUNCTION", b"STATS"),
    "functions-outlive-library": partial(
        wraps, Libraries, "remove", lambda real, held, name: bool(held._by_name.pop(name, None))
    ),
}

if __name__ == "__main__":
    BUGS[sys.argv[1]]()
    app(["serve", *sys.argv[2:]])
