"""Decides what becomes of one client's commands.

They take effect in the order sent, across shards too: those in a row for one shard travel
together, and the next waits for their replies.
"""

from collections import deque
from collections.abc import Mapping
from itertools import islice

from redquake_core.host import Host
from redquake_reference.engine import Client, Command, Flag, Wait, admission
from redquake_reference.engine.errors import full_name
from redquake_reference.engine.table import NO_KEYS, resolve
from redquake_reference.proxy import permissions
from redquake_reference.proxy.admin import ADMIN_COMMANDS, Admin
from redquake_reference.proxy.blocking import block
from redquake_reference.proxy.caller import Caller
from redquake_reference.proxy.errors import unsupported
from redquake_reference.proxy.fan_out import FAN_OUT
from redquake_reference.proxy.front import Front, is_own, merged
from redquake_reference.proxy.functions import FUNCTIONS, read_libraries
from redquake_reference.proxy.keyspace import KEYSPACE
from redquake_reference.proxy.queues import QUEUES
from redquake_reference.proxy.relay import Relay
from redquake_reference.proxy.request import Handler, Request, passage_of
from redquake_reference.proxy.router import Router
from redquake_reference.proxy.settings import Placement
from redquake_reference.proxy.shard import LOOP, Shard, Words, name_prefix
from redquake_reference.proxy.transactions import Transactor
from redquake_reference.wire import Error, Reply

_MAX_BATCH = 32  # which bounds the replies held for a client that does not read

_BEYOND_ITS_KEYS = ("MOVE", "MIGRATE", "RESTORE-ASKING")


class Session:
    def __init__(
        self, host: Host, router: Router, front: Front, admin: Admin, relay: Relay, client: Client
    ) -> None:
        self.caller = Caller(router, client)
        self._host = host
        self._router = router
        self._front = front
        self._admin = admin
        self._relay = relay
        self._client = client
        self._transactor = Transactor(self.caller, front)
        self._is_random = router.settings.placement == Placement.RANDOM
        self._handlers: Mapping[str, Handler] = {
            **KEYSPACE,
            **FUNCTIONS,
            **(QUEUES if self._is_random else FAN_OUT),
        }
        # What was sent behind a refused MULTI, before its error came, must not run piecemeal.
        self._is_in_refused_multi = False
        self._commands = front.commands | ADMIN_COMMANDS

    async def serve(self, commands: deque[list[bytes]], more_is_unparsed: bool) -> list[Reply]:
        """Takes one command or more, and gives a reply for each."""
        words = commands.popleft()
        try:
            request = self._admit(words)
        except Error as error:
            if words[0].upper() == b"MULTI" and self._client.transaction is None:
                self._is_in_refused_multi = bool(commands) or more_is_unparsed
            return [self._refuse(words, error)]
        self._client.last_command = request.command
        self._client.last_command_ms = self._front.now_ms = self._host.wall_clock_ms()
        if self._client.transaction is None and self._is_plain(request):
            return await self._forward(request, commands)
        try:
            return [await self._dispatch(request)]
        except Error as error:
            return [Error(error.message)]  # a subclass has no encoding

    def close(self) -> None:
        self._transactor.end()
        self._front.disconnect(self._client)
        self._relay.update()

    def _admit(self, words: Words) -> Request:
        command = resolve(words, self._commands)
        if refusal := permissions.refusal(self._front.acl, self._client, command, words):
            raise refusal
        admission.check_access(self._client, command, ())
        request = Request.of(command, words)
        self._check_supported(request)
        if self._is_in_refused_multi and (request.keys or command.name in KEYSPACE):
            raise Error("ERR MULTI was refused, and so is each command until EXEC or DISCARD")
        if command.name in ("MULTI", "WATCH"):
            self._transactor.check_allowed()
        if self._client.transaction is not None and Flag.NOT_QUEUED not in command.flags:
            if command.name in KEYSPACE or command.name.startswith(("HELLO", "SCRIPT", "FUNCTION")):
                raise unsupported(f"'{full_name(command.name)}' in a transaction")
            self._transactor.check_fits(request)
        return request

    def _check_supported(self, request: Request) -> None:
        command = request.command
        if command.name == "SELECT" and request.words[1].isdigit() and request.words[1] != b"0":
            raise unsupported("databases other than 0")
        if command.name in self._handlers or is_own(command) or command.group == "proxy":
            return
        name = f"'{full_name(command.name)}'"
        if command.name in _BEYOND_ITS_KEYS or not (_takes_keys(command) or command.name == "EXEC"):
            raise unsupported(name)
        if self._is_random and request.keys:
            raise unsupported(f"{name} under random placement, which is for queues")

    def _refuse(self, words: Words, error: Error) -> Reply:
        refusal = admission.refuse(self._client, words, error)
        if words[0].upper() == b"EXEC":
            self._transactor.end()
        return refusal

    def _is_plain(self, request: Request) -> bool:
        """Whether one shard can take it as it is."""
        command = request.command
        if not request.keys or self._is_random or command.name == "WATCH":
            return False
        if command.name in FAN_OUT:
            return len(request.keys) == 1
        return Flag.BLOCKS not in command.flags

    async def _forward(self, first: Request, commands: deque[list[bytes]]) -> list[Reply]:
        router, batch = self._router, [first]
        try:
            # A refused follower is admitted twice, and would count twice in ACL LOG.
            if commands and router.gate.is_open and not self._client.is_limited:
                batch += self._take_followers(router.locate_all(first.keys), commands)
            passage = passage_of(batch)
            async with router.gate.passing(passage):
                shard = router.locate_all(first.keys)
                prepared = self._front.for_shard(batch)
                sent = [each for each in prepared if not isinstance(each, Error)]
                self._front.commands_taken += len(batch)
                return merged(prepared, await self.caller.send(shard, sent))
        except Error as error:
            return [Error(error.message)] * len(batch)

    def _take_followers(self, shard: Shard, commands: deque[list[bytes]]) -> list[Request]:
        followers = []
        for words in islice(commands, _MAX_BATCH - 1):
            try:
                request = self._admit(words)
                if (
                    not self._is_plain(request)
                    or self._router.locate_all(request.keys) is not shard
                ):
                    break
            except Error:
                break
            followers.append(request)
        for _ in followers:
            commands.popleft()
        return followers

    async def _dispatch(self, request: Request) -> Reply:
        command, transaction = request.command, self._client.transaction
        if transaction is not None and Flag.NOT_QUEUED not in command.flags:
            try:
                return admission.enqueue(self._client, command, request.words)
            except Error as error:
                return self._refuse(request.words, error)
        if command.name == "EXEC" and transaction is not None:
            return await self._exec()
        if command.name == "WATCH" and transaction is None:
            return await self._transactor.watch(request.keys)
        if command.group == "proxy":
            assert command.run is not None
            done: Reply = await command.run(self._admin, *request.words[command.name_words :])
            return done
        if handler := self._handlers.get(command.name):
            return await handler(self.caller, request)
        if Flag.BLOCKS in command.flags and request.keys:
            return await block(self.caller, request)
        await self._fetch_libraries([request])
        return await self._answer_here(request)

    async def _exec(self) -> Reply:
        transaction = self._client.transaction
        assert transaction is not None
        try:
            if transaction.refused:
                raise Error("EXECABORT Transaction discarded because of previous errors.")
            acl, client = self._front.acl, self._client
            checked = [
                permissions.refusal_in_exec(acl, client, *each) or Request.of(*each)
                for each in transaction.queued
            ]
            requests = [each for each in checked if not isinstance(each, Error)]
            await self._fetch_libraries(requests)
            outcome = await self._transactor.execute(requests)
            return merged(checked, outcome) if isinstance(outcome, list) else outcome
        finally:
            self._transactor.end()
            self._relay.update()

    async def _fetch_libraries(self, requests: list[Request]) -> None:
        if any(each.command.name.startswith("FCALL") and not each.keys for each in requests):
            self._front.hold_libraries(await read_libraries(self.caller))

    async def _answer_here(self, request: Request) -> Reply:
        """The front also words the error of a malformed command in which no key can be found."""
        name = request.command.name
        own_names = name_prefix(self._router.layout.id)
        if name == "CLIENT SETNAME" and request.words[-1].startswith(own_names):
            raise Error(LOOP)
        if name in ("SUBSCRIBE", "PSUBSCRIBE"):
            await self._relay.start()
        reply = self._front.execute(self._client, request.words, self._host.wall_clock_ms())
        assert not isinstance(reply, Wait)
        if name in ("EXEC", "DISCARD", "RESET"):
            self._is_in_refused_multi = False
        if name in ("DISCARD", "UNWATCH", "RESET") and not isinstance(reply, Error):
            self._transactor.end()
        if name.endswith("SUBSCRIBE") or name == "RESET":
            self._relay.update()
        return reply


def _takes_keys(command: Command) -> bool:
    return command.key_positions != NO_KEYS
