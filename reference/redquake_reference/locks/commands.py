"""The lock service's commands, and the words of their replies."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from random import Random
from typing import Any

from redquake_core.version import VERSION
from redquake_reference.address import Address
from redquake_reference.locks.consensus import Trouble
from redquake_reference.locks.operations import (
    Acquire,
    Cancel,
    Close,
    Extend,
    Granted,
    Keep,
    Open,
    Outcome,
    Refusal,
    Release,
)
from redquake_reference.locks.service import Service
from redquake_reference.locks.state import ANSWERS_KEPT, MAX_LOCKS_AND_WAITS, MAX_SESSIONS
from redquake_reference.locks.syntax import Usage, quoted
from redquake_reference.wire import OK, Error, Map, Push, Reply, Status, Verbatim

_FROM_A_WEB_PAGE = (b"POST", b"HOST:")  # whose body must not be run as commands
_EXPLANATIONS: dict[Refusal | Trouble, str] = {
    Refusal.NOTHELD: "this session does not hold that lock with that token; its lease may be over",
    Refusal.NOSESSION: "that session has ended or never was; SESSION.OPEN starts one",
    Refusal.CANCELLED: "that request has been cancelled",
    Refusal.REUSED: "that ID was given to a different request in this session",
    Refusal.FULL: f"at most {MAX_SESSIONS} sessions, and {MAX_LOCKS_AND_WAITS} locks and waits",
    Refusal.FORGOTTEN: f"that ID is older than the session's last {ANSWERS_KEPT} requests",
    Trouble.TRYAGAIN: "this node cannot reach a leader; the request had no effect",
    Trouble.UNKNOWN: "the request may have taken effect, or may yet; repeat it with the same ID",
}


@dataclass
class Caller:
    """A connection, as its commands see it."""

    service: Service
    random: Random
    addresses: list[Address]
    hung_up: asyncio.Future[None]
    push: Callable[[Push], None]
    protocol: int = 2
    is_leaving: bool = False


_Handler = Callable[..., Awaitable[Reply]]


@dataclass(frozen=True)
class _Command:
    usage: Usage
    summary: str
    run: _Handler


_COMMANDS: dict[bytes, _Command] = {}


async def execute(caller: Caller, words: list[bytes]) -> Reply:
    name = words[0].upper()
    caller.is_leaving = name in _FROM_A_WEB_PAGE
    command = _COMMANDS.get(name)
    if command is None:
        return Error(
            f"ERR unknown command {quoted(words[0])}; this is a lock service, see LOCK.HELP"
        )
    try:
        arguments = command.usage.parse(words[1:])
    except Error as error:
        return error
    return await command.run(caller, **arguments)


def _command(line: str, summary: str) -> Callable[[_Handler], _Handler]:
    def register(run: _Handler) -> _Handler:
        usage = Usage(line)
        _COMMANDS[usage.name] = _Command(usage, summary, run)
        return run

    return register


def _reply(outcome: Outcome | Trouble) -> Reply:
    match outcome:
        case Granted(token, depth, waited_ms, safe_ms):
            return Map.of(
                {b"token": token, b"depth": depth, b"waited-ms": waited_ms, b"safe-ms": safe_ms}
            )
        case Refusal.HELD:
            return None
        case Refusal() | Trouble():
            return Error(f"{outcome.name} {_EXPLANATIONS[outcome]}")
    assert isinstance(outcome, int), "a request that is queued has no reply yet"
    return outcome


@_command("SESSION.OPEN ttl-ms", "Start a session. It ends after ttl-ms without a request.")
async def _open(caller: Caller, ttl_ms: int) -> Reply:
    session = b"%016x" % caller.random.getrandbits(64)
    outcome = await caller.service.write(Open(session, ttl_ms))
    return session if isinstance(outcome, int) else _reply(outcome)


@_command("SESSION.KEEP session", "Keep a session alive. Gives its ttl-ms.")
async def _keep(caller: Caller, session: bytes) -> Reply:
    return _reply(await caller.service.write(Keep(session)))


@_command("SESSION.CLOSE session", "End a session and its waits. Gives the number of locks freed.")
async def _close(caller: Caller, session: bytes) -> Reply:
    return _reply(await caller.service.write(Close(session)))


@_command(
    "LOCK.ACQUIRE session name lease-ms "
    "[WAIT wait-ms] [OWNER owner] [ID request-id] [BEAT beat-ms]",
    "Take a lock, or take it again. Gives its fencing token, or nil if another has it.",
)
async def _acquire(caller: Caller, beat_ms: int = 0, **fields: Any) -> Reply:
    with _beating(caller, beat_ms) if beat_ms else nullcontext():
        return _reply(await caller.service.acquire(Acquire(**fields), caller.hung_up))


@contextmanager
def _beating(caller: Caller, beat_ms: int) -> Iterator[None]:
    """So that a client can tell a long wait from a dead connection."""
    timer: asyncio.TimerHandle

    def beat() -> None:
        nonlocal timer
        caller.push(Push([b"waiting"]))
        timer = loop.call_later(beat_ms / 1000, beat)

    loop = asyncio.get_running_loop()
    timer = loop.call_later(beat_ms / 1000, beat)
    try:
        yield
    finally:
        timer.cancel()


@_command(
    "LOCK.EXTEND session name token lease-ms [ID request-id]",
    "Make a lease last at least lease-ms from now.",
)
async def _extend(caller: Caller, **fields: Any) -> Reply:
    return _reply(await caller.service.write(Extend(**fields)))


@_command(
    "LOCK.RELEASE session name token [ID request-id]",
    "Undo one acquire. Gives the depth that is left: 0 once the lock is free.",
)
async def _release(caller: Caller, **fields: Any) -> Reply:
    return _reply(await caller.service.write(Release(**fields)))


@_command(
    "LOCK.CANCEL session request-id",
    "Withdraw an acquire, whether it is on its way, waiting or granted.",
)
async def _cancel(caller: Caller, **fields: Any) -> Reply:
    return _reply(await caller.service.write(Cancel(**fields)))


@_command(
    "LOCK.READ name [mode]",
    "Show a lock. The mode is SYNC (the default), or LOCAL: this node's view, which may be old.",
)
async def _read(caller: Caller, name: bytes, mode: bytes = b"SYNC") -> Reply:
    if mode.upper() not in (b"SYNC", b"LOCAL"):
        return Error(f"ERR mode must be SYNC or LOCAL, not {quoted(mode)}")
    if mode.upper() == b"SYNC" and not await caller.service.consensus.catch_up():
        return _reply(Trouble.TRYAGAIN)
    state = caller.service.table.state
    lock = state.locks.get(name)
    return Map.of(
        {
            b"token": lock and lock.token,
            b"session": lock and lock.session,
            b"depth": lock.depth if lock else 0,
            b"waiters": len(state.queues.get(name, ())),
            b"last-token": state.last_token,
        }
    )


@_command("ROLE", "This node's role, its term, and the leader's host and port if it knows them.")
async def _role(caller: Caller) -> Reply:
    raft = caller.service.replica.raft
    leader = None if raft.leader is None else _address(caller.addresses[raft.leader])
    return [raft.role.encode(), raft.term, leader]


@_command("NODES", "The host and port of every node.")
async def _nodes(caller: Caller) -> Reply:
    return [_address(address) for address in caller.addresses]


@_command("INFO [section]", "Figures about this node.")
async def _info(caller: Caller, section: bytes = b"") -> Reply:
    raft, state = caller.service.replica.raft, caller.service.table.state
    sections: dict[str, dict[str, object]] = {
        "Server": {
            "redquake_version": VERSION,
            "node": raft.node + 1,
            "nodes": len(caller.addresses),
        },
        "Raft": {
            "role": raft.role,
            "term": raft.term,
            "leader": "none" if raft.leader is None else raft.leader + 1,
            "last_index": raft.log.last_index,
            "commit_index": raft.log.commit_index,
            "snapshot_index": raft.log.snapshot.index,
        },
        "Locks": {
            "sessions": len(state.sessions),
            "locks": len(state.locks),
            "waiters": sum(map(len, state.queues.values())),
            "last_token": state.last_token,
        },
    }
    texts = [
        f"# {title}\r\n" + "".join(f"{key}:{value}\r\n" for key, value in figures.items())
        for title, figures in sections.items()
        if section.lower() in (b"", b"all", title.lower().encode())
    ]
    return Verbatim("\r\n".join(texts).encode())


@_command("HELP", "The same. redis-cli keeps this name for itself.")
@_command("LOCK.HELP", "This list.")
async def _help(caller: Caller) -> Reply:
    pairs = ((command.usage.line, f"    {command.summary}") for command in _COMMANDS.values())
    return [Status(line.encode()) for pair in pairs for line in pair]


@_command("PING [message]", "Answer, with or without a leader.")
async def _ping(caller: Caller, message: bytes = Status(b"PONG")) -> Reply:
    return message


@_command("HELLO [protocol]", "Choose RESP 2 or 3.")
async def _hello(caller: Caller, protocol: int = 0) -> Reply:
    caller.protocol = protocol or caller.protocol
    return Map.of(
        {b"server": b"redquake-locks", b"version": VERSION.encode(), b"proto": caller.protocol}
    )


@_command("QUIT", "End this connection. Sessions go on.")
async def _quit(caller: Caller) -> Reply:
    caller.is_leaving = True
    return OK


def _address(address: Address) -> Reply:
    return [address[0].encode(), address[1]]
