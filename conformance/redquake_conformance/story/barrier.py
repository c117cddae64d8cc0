"""A barrier on the server, which lets the clients of a burst begin at one moment.

Each client sends a BLPOP with its commands behind it, and one push then wakes them all. Without
it, a server that shares a core with us has done the first command before we can send the second.
"""

from redquake_conformance.story.rounds import EXEC, MULTI, Round
from redquake_conformance.story.steps import Step, keys_of

_KEY = b"k0"  # no round has it
_TIMEOUT_S = b"1"


def wait_at_barrier(client: int) -> Step:
    return Step(client, (b"BLPOP", _KEY, _TIMEOUT_S), pipelined=True)


def release(clients: int) -> Step:
    return Step(0, (b"RPUSH", _KEY, *[b"go"] * clients))


def can_use_barrier(round_: Round) -> bool:
    """A command that names no key, such as DBSIZE or FLUSHALL, could see or delete its list."""
    commands = (step.command for operation in round_.burst for step in operation)
    return _KEY not in round_.keys and all(keys_of(c) or c in (MULTI, EXEC) for c in commands)
