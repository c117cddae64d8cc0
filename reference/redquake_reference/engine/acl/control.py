"""A server's users: logs clients in, refuses commands, and keeps the log of both."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

from redquake_reference.engine.acl.selector import Denial, Reason
from redquake_reference.engine.acl.user import DEFAULT, User, password_rules
from redquake_reference.engine.client import Client
from redquake_reference.engine.client_info import describe_client
from redquake_reference.engine.errors import text
from redquake_reference.engine.profiles import Profile
from redquake_reference.engine.pubsub import Kind
from redquake_reference.engine.quirks.acl import AclQuirk
from redquake_reference.engine.routed_keys import routed_keys
from redquake_reference.engine.table import Command
from redquake_reference.wire import Error

if TYPE_CHECKING:
    from redquake_reference.engine.engine import Engine

_LOG_ENTRIES = 128
_MERGES_AMONG = 10  # a refusal that repeats one of the latest entries is counted in it
_MERGES_WITHIN_MS = 60_000
_MAX_LOGGED_BYTES = 4096

_OLD_SCRIPT_ERRORS = {
    Reason.COMMAND: "run this command or subcommand",
    Reason.KEY: "access at least one of the keys mentioned in the command arguments",
    Reason.CHANNEL: "publish to the channel mentioned in the command",
}


@dataclass(slots=True)
class LogEntry:
    event: tuple[Reason, bytes, bytes, bytes]  # with its context, its object and the user's name
    id: int
    created_ms: int
    updated_ms: int = 0
    client_info: bytes = b""
    count: int = 0


class AccessControl:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.users = {DEFAULT: _default_user(engine.profile, engine.config.password)}
        self.log: deque[LogEntry] = deque(maxlen=_LOG_ENTRIES)  # the newest first
        self._entries_made = 0

    def log_out(self, client: Client) -> None:
        client.user = default = self.users[DEFAULT]
        client.authenticated = default.is_on and default.takes_any_password

    def log_in(self, client: Client, name: bytes, password: bytes) -> None:
        user = self.users.get(name)
        if user is None or not user.accepts(password):
            command = client.last_command.name.encode() if client.last_command else b"AUTH"
            self._note(client, Denial(Reason.AUTH, 0, command), name, b"toplevel")
            raise Error("WRONGPASS invalid username-password pair or user is disabled.")
        client.user, client.authenticated = user, True

    def set_user(self, name: bytes, rules: Sequence[bytes]) -> None:
        """Its clients keep their connections, unless they listen to what they no longer may."""
        old = self.users.get(name) or _new_user(name, self._engine.profile)
        user = self.users[name] = old.changed(rules, self._engine.commands)
        for client in self._clients_of(old):
            client.user = user
            client.authenticated |= user.is_on and user.takes_any_password
            if not _may_listen(client, user):
                self._engine.kill(client)

    def delete_user(self, name: bytes) -> bool:
        user = self.users.pop(name, None)
        for client in self._clients_of(user) if user else ():
            client.user = User(name)  # the rest of its transaction may do nothing
            self._engine.kill(client)
        return user is not None

    def _clients_of(self, user: User) -> list[Client]:
        return [client for client in self._engine.clients.values() if client.user is user]

    def denial(
        self, user: User | None, command: Command, arguments: Sequence[bytes]
    ) -> Denial | None:
        if user is None or not user.is_limited:
            return None
        denial = user.denial(command, arguments, self._engine.profile.release)
        is_for_key = denial is not None and denial.reason is Reason.KEY
        if is_for_key and not {*command.keys(arguments)} & {*routed_keys(command, arguments)}:
            self._engine.chooser.unspecified(effect=True)  # it is malformed: either error will do
        return denial

    def refusal(self, client: Client, command: Command, arguments: Sequence[bytes]) -> Error | None:
        """Of a command that has just come."""
        context = b"toplevel" if client.transaction is None else b"multi"
        denial = self._logged_denial(client, command, arguments, context)
        return denial and Error(f"NOPERM {self._explain(client, denial)}")

    def refusal_in_exec(
        self, client: Client, command: Command, arguments: Sequence[bytes]
    ) -> Error | None:
        denial = self._logged_denial(client, command, arguments, b"multi")
        if denial is None:
            return None
        reason = {
            Reason.COMMAND: "execute the command or subcommand",
            Reason.KEY: "touch the specified keys",
            Reason.CHANNEL: "access one of the channels used as arguments",
        }[denial.reason]
        return Error(
            "NOPERM ACLs rules changed between the moment the transaction was accumulated and the "
            "EXEC call. This command is no longer allowed for the following reason: "
            f"no permission to {reason}"
        )

    def check_in_script(self, client: Client, command: Command, arguments: Sequence[bytes]) -> None:
        denial = self._logged_denial(client, command, arguments, b"lua")
        if denial is None:
            return
        if AclQuirk.ACL_ERRORS_NAME_THE_USER in self._engine.quirks:
            raise Error(f"ERR ACL failure in script: {self._explain(client, denial)}")
        raise Error(f"ERR The user executing the script can't {_OLD_SCRIPT_ERRORS[denial.reason]}")

    def check_pattern(
        self, client: Client, command: Command, arguments: Sequence[bytes], option: str
    ) -> None:
        """SORT's patterns can reach any key."""
        user, release = client.user, self._engine.profile.release
        if user is not None and not any(
            each.reads_every_key and not each.denial(command, arguments, release)
            for each in user.selectors
        ):
            raise Error(f"ERR {option} option of SORT denied due to insufficient ACL permissions.")

    def _explain(self, client: Client, denial: Denial) -> str:
        names_user = AclQuirk.ACL_ERRORS_NAME_THE_USER in self._engine.quirks
        if denial.reason is Reason.COMMAND:
            who = f"User {text(client.user_name)}" if names_user else "this user"
            return f"{who} has no permissions to run the '{text(denial.name)}' command"
        what = denial.reason.name.lower()
        if names_user:
            return f"No permissions to access a {what}"
        return f"this user has no permissions to access one of the {what}s used as arguments"

    def _logged_denial(
        self, client: Client, command: Command, arguments: Sequence[bytes], context: bytes
    ) -> Denial | None:
        if denial := self.denial(client.user, command, arguments):
            self._note(client, denial, client.user_name, context)
        return denial

    def _note(self, client: Client, denial: Denial, user_name: bytes, context: bytes) -> None:
        now_ms = self._engine.now_ms
        names = denial.name[:_MAX_LOGGED_BYTES], user_name[:_MAX_LOGGED_BYTES]
        event = (denial.reason, context, *names)
        for entry in list(self.log)[:_MERGES_AMONG]:
            if entry.event == event and now_ms - entry.updated_ms <= _MERGES_WITHIN_MS:
                self.log.remove(entry)
                break
        else:
            entry = LogEntry(event, self._entries_made, now_ms)
            self._entries_made += 1
        entry.count, entry.updated_ms = entry.count + 1, now_ms
        entry.client_info = describe_client(client, now_ms, self._engine.profile).encode()
        self.log.appendleft(entry)


def _new_user(name: bytes, profile: Profile) -> User:
    return User(name, payload_flag=b"sanitize-payload" if profile.is_among("7.2") else None)


@lru_cache(maxsize=8)  # a search makes thousands of engines
def _default_user(profile: Profile, password: bytes) -> User:
    rules = (b"on", b"~*", b"&*", b"+@all", *password_rules(password))
    return _new_user(DEFAULT, profile).changed(rules, {})


def _may_listen(client: Client, user: User) -> bool:
    return all(
        any(each.allows_channel(name, is_pattern=kind is Kind.PATTERN) for each in user.selectors)
        for kind, names in client.subscriptions.items()
        for name in names
    )
