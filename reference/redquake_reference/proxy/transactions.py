"""WATCH and EXEC. A transaction is queued in the proxy, and sent whole to its one shard.

EXEC gives nil if a watched key has moved, or the connection that watched it is lost.
"""

from collections.abc import Sequence

from redquake_reference.proxy.caller import Caller
from redquake_reference.proxy.errors import ShardDown, unsupported
from redquake_reference.proxy.front import Front, merged
from redquake_reference.proxy.gate import Passage, Writes
from redquake_reference.proxy.request import Request, passage_of
from redquake_reference.proxy.settings import Placement, Transactions
from redquake_reference.proxy.shard import Line, Shard, Words
from redquake_reference.wire import NULL_ARRAY, OK, Error, Reply


class Transactor:
    def __init__(self, caller: Caller, front: Front) -> None:
        self._caller = caller
        self._router = caller.router
        self._front = front
        self._line: Line | None = None  # the one that watches
        self._watched: list[bytes] = []
        self._is_broken = False
        self._first_key: bytes | None = None  # of those queued

    def check_allowed(self) -> None:
        settings = self._router.settings
        if settings.placement == Placement.RANDOM:
            raise unsupported("transactions under random placement")
        if settings.transactions == Transactions.REFUSED:
            raise unsupported("transactions: it is set to refuse them")
        if settings.transactions == Transactions.ONE_GROUP and len(self._router.shards) > 1:
            raise unsupported("transactions with more than one shard: it is set to refuse them")

    def check_fits(self, request: Request) -> None:
        """Before queueing it. EXEC checks again, as keys may move meanwhile."""
        if request.keys:
            self._first_key = request.keys[0] if self._first_key is None else self._first_key
            self._locate([self._first_key, *request.keys])

    async def watch(self, keys: list[bytes]) -> Reply:
        async with self._router.gate.passing(Passage(keys, Writes.NOTHING)):
            shard = self._locate(keys)
            if self._is_broken:
                return OK
            try:
                line = self._line = self._line or await self._caller.borrow(shard)
                self._watched += keys
                self._router.observers[self.break_if_moved] = None
                with self._caller.noting_failure(shard):
                    await line.demand([(b"WATCH", *keys)])
            except Error:
                self._is_broken = True  # an EXEC already on its way must not run unguarded
                raise
        self.break_if_moved()
        return OK

    async def execute(self, queued: Sequence[Request]) -> Reply:
        remote = [each for each in queued if each.keys]
        passage = passage_of(remote)
        passage.keys = keys = [*(passage.keys or ()), *self._watched]
        async with self._router.gate.passing(passage):
            if self._is_broken:
                return NULL_ARRAY
            try:
                self.check_allowed()
                shard = self._router.locate_all(keys) if keys else None
            except Error as error:
                reason = error.message.removeprefix("ERR ")
                raise Error(f"EXECABORT Transaction discarded because of: {reason}") from None
            outcome = [] if shard is None else await self._run_on(shard, remote)
        if not isinstance(outcome, list):
            return outcome
        replies, client = iter(outcome), self._caller.client
        return [
            next(replies) if each.keys else self._front.run_nested(client, each.command, each.words)
            for each in queued
        ]

    def break_if_moved(self) -> None:
        """The shard that watches would not see what is written on another."""
        if (line := self._line) is not None:
            self._is_broken |= any(self._router.locate(k) is not line.shard for k in self._watched)

    def unwatch(self) -> None:
        line, self._line = self._line, None
        if line is not None:
            line.link.call(b"UNWATCH")
            line.shard.give_back(line)
        self._watched, self._is_broken = [], False
        self._router.observers.pop(self.break_if_moved, None)

    def end(self) -> None:
        self._caller.client.end_transaction()
        self._first_key = None
        self.unwatch()

    def _locate(self, keys: Sequence[bytes]) -> Shard:
        return self._router.locate_all(keys if self._is_broken else [*self._watched[:1], *keys])

    async def _run_on(self, shard: Shard, requests: Sequence[Request]) -> Reply:
        prepared = self._front.for_shard(requests)
        commands: list[Words] = [each for each in prepared if not isinstance(each, Error)]
        line, self._line = self._line, None
        if line is None:
            line = await self._caller.borrow(shard)
        elif not await _is_still_watching(line):
            return NULL_ARRAY
        commands = [(b"MULTI",), *commands, (b"EXEC",)]
        if line.protocol != self._caller.client.protocol:  # HELLO came after WATCH
            line.protocol = self._caller.client.protocol
            commands.insert(0, (b"HELLO", b"%d" % line.protocol))
        *_, outcome = await self._caller.exchange(line, commands)
        if not isinstance(outcome, list):
            aborted: Reply = outcome
            return aborted
        return merged(prepared, outcome)


async def _is_still_watching(line: Line) -> bool:
    """If not, the line has been given back."""
    if not line.link.is_open:
        line.shard.discard(line)
        return False
    try:
        await line.shard.fence(line)
    except ShardDown:
        return False
    return True
