"""Whether a well-formed command may run now, and the queue of a transaction."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass

from redquake_reference.engine import errors
from redquake_reference.engine.client import Client, Transaction
from redquake_reference.engine.quirks import Quirk
from redquake_reference.engine.quirks.connections import ConnectionQuirk
from redquake_reference.engine.table import Command, Flag, find_command
from redquake_reference.wire import Error, Several, Status
from redquake_reference.wire.request_parser import BYTES_PER_ARGUMENT

MAX_TRANSACTION_BYTES = 128 * 1024 * 1024
_BYTES_PER_COMMAND = 160

_QUEUED = Status(b"QUEUED")
_HTTP_WORDS = (b"POST", b"HOST:")
_ENDS_TRANSACTION = ("EXEC", "DISCARD", "QUIT", "RESET")


@dataclass(frozen=True, slots=True)
class Pause:
    until_ms: int
    writes_only: bool

    def holds(self, client: Client, arguments: Sequence[bytes], now_ms: int) -> bool:
        command = find_command(arguments)
        if command is None or client.peer is not None or now_ms >= self.until_ms:
            return False
        return not self.writes_only or any(each.may_replicate for each in _to_run(client, command))


def _to_run(client: Client, command: Command) -> Iterator[Command]:
    yield command
    if command.name == "EXEC" and client.transaction is not None:
        yield from (queued for queued, _ in client.transaction.queued)


def check_access(client: Client, command: Command, quirks: Container[Quirk]) -> None:
    if not client.authenticated and Flag.NO_AUTH not in command.flags:
        raise Error("NOAUTH Authentication required.")
    if client.subscriptions and client.protocol == 2 and Flag.WHILE_SUBSCRIBED not in command.flags:
        raise Error(
            f"ERR Can't execute '{errors.full_name(command.name)}': only (P|S)SUBSCRIBE / "
            "(P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context"
        )
    if (
        not client.subscriptions
        and command.name.endswith("UNSUBSCRIBE")
        and ConnectionQuirk.UNSUBSCRIBE_NEEDS_SUBSCRIPTION in quirks
    ):
        raise Error(f"NOSUB '{command.name.lower()}' command executed not in subscribed mode")


def is_misplaced(client: Client, command: Command, quirks: Container[Quirk]) -> bool:
    """What no transaction may hold is refused for that, and never reaches the user's rules."""
    is_control = command.name in ("MULTI", "WATCH")
    counts = is_control and ConnectionQuirk.MISPLACED_MULTI_ABORTS in quirks
    return client.transaction is not None and (counts or Flag.NO_MULTI in command.flags)


def check_needs_no_memory(client: Client, command: Command) -> None:
    queues = client.transaction is not None and command.name not in _ENDS_TRANSACTION
    if queues or any(Flag.GROWS in each.flags for each in _to_run(client, command)):
        raise Error(errors.OUT_OF_MEMORY)


def writes(client: Client, command: Command) -> bool:
    return any(Flag.WRITE in each.flags for each in _to_run(client, command))


def enqueue(client: Client, command: Command, arguments: Sequence[bytes]) -> Status:
    """A doomed transaction takes no more, but a cluster still routes EXEC by what it has."""
    transaction = client.transaction
    assert transaction is not None
    if Flag.NO_MULTI in command.flags:
        raise Error("ERR Command not allowed inside a transaction")
    if transaction.queued_bytes > MAX_TRANSACTION_BYTES:
        client.transaction = Transaction()
        raise Error(f"OOM a transaction may queue {MAX_TRANSACTION_BYTES >> 20} MiB at most")
    if not (transaction.refused or client.watch_broken):
        transaction.queued.append((command, arguments))
        overhead_bytes = _BYTES_PER_COMMAND + BYTES_PER_ARGUMENT * len(arguments)
        transaction.queued_bytes += overhead_bytes + sum(map(len, arguments))
    return _QUEUED


def refuse(client: Client, arguments: Sequence[bytes], error: Error) -> Error | Several:
    if arguments[0].upper() in _HTTP_WORDS:  # a web page may be using its visitor's browser
        client.closing = True
        client.hang_up()
        return Several()
    command = find_command(arguments)
    if command is not None and command.name == "EXEC":
        client.end_transaction()
        reason = error.message.removeprefix("ERR ")
        return Error(f"EXECABORT Transaction discarded because of: {reason}")
    if client.transaction is not None:
        client.transaction.refused = True
    return error.with_traceback(None)
