"""A disposable target's libraries and users: made as the model expects, and then put back."""

import contextlib

from redquake_conformance.story.steps import Words, name_of
from redquake_conformance.target.target import Target, ask_at
from redquake_worlds.external.address import Address
from redquake_worlds.external.connection import Unreachable

USERS = (b"redquake-ann", b"redquake-bob")  # the only ones that we make or change
LIBRARIES = (b"redquake_a", b"redquake_b", b"redquake_calls")

# After this, FUNCTION FLUSH is safe on every version of Redis.
_VALID_CALL = (
    (
        *(b"FUNCTION", b"LOAD", b"REPLACE"),
        b"#!lua name=%b\nredis.register_function('ping', function() return redis.call('PING') end)"
        % LIBRARIES[0],
    ),
    (b"FCALL", b"ping", b"0"),
)


class ServerState:
    """Nothing is sent until a command needs it."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._dumps: dict[Address, object] | None = None
        self._uses_users = False

    def prepare_for(self, command: Words) -> None:
        if not self._target.disposable:
            return
        name = name_of(command)
        if name.startswith(("FUNCTION", "FCALL")) and self._dumps is None:
            self._dumps = {}
            with contextlib.suppress(Unreachable):
                for address in self._target.primaries:
                    self._dumps[address] = ask_at(address, b"FUNCTION", b"DUMP")
            self._clear_libraries()
        logs_in = name == "AUTH" or (name == "HELLO" and b"AUTH" in map(bytes.upper, command))
        if (logs_in or name.startswith("ACL")) and not self._uses_users:
            self._uses_users = True
            self._clear_users()

    def put_back(self) -> None:
        if self._uses_users:
            self._clear_users()
        if self._dumps is not None:
            self._tidy(*_VALID_CALL)
            self._clear_libraries()
            for address, dump in self._dumps.items():
                if isinstance(dump, bytes):
                    with contextlib.suppress(Unreachable):
                        ask_at(address, b"FUNCTION", b"RESTORE", dump)
        self._dumps, self._uses_users = None, False

    def _clear_libraries(self) -> None:
        if not self._tidy((b"FUNCTION", b"FLUSH")):
            self._tidy(*((b"FUNCTION", b"DELETE", name) for name in LIBRARIES))

    def _clear_users(self) -> None:
        self._tidy((b"ACL", b"DELUSER", *USERS), (b"ACL", b"LOG", b"RESET"))

    def _tidy(self, *commands: Words) -> bool:
        sendable = [each for each in commands if self._target.can_send(name_of(each))]
        return bool(sendable) and self._target.tidy(sendable)
