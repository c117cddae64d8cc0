"""Brings the proxy's subscribers what is published on the shards, as scripts there do."""

import asyncio
from contextlib import suppress

from redquake_reference.engine import Engine
from redquake_reference.engine.pubsub import Kind, send_message
from redquake_reference.proxy.router import Router
from redquake_reference.proxy.shard import Line, Shard
from redquake_reference.wire import Error, Plain


class Relay:
    """It listens to the shards only while the proxy has subscribers."""

    def __init__(self, router: Router, engine: Engine) -> None:
        self._router = router
        self._engine = engine
        self._listening: dict[Shard, asyncio.Task[None]] = {}
        self._tried: dict[Shard, asyncio.Event] = {}
        self._starters = 0
        router.observers[self.update] = None

    async def start(self) -> None:
        """For a client about to subscribe. Returns once every shard has been tried."""
        self._starters += 1
        self.update()
        for tried in list(self._tried.values()):
            await tried.wait()
        self._starters -= 1

    def update(self) -> None:
        subscribers = self._engine.subscribers
        is_wanted = self._starters or subscribers[Kind.CHANNEL] or subscribers[Kind.PATTERN]
        self._listen_to(list(self._router.shards.values()) if is_wanted else [])

    def close(self) -> None:
        self._listen_to([])

    def _listen_to(self, shards: list[Shard]) -> None:
        for shard in [each for each in self._listening if each not in shards]:
            self._listening.pop(shard).cancel()
            self._tried.pop(shard).set()
        for shard in shards:
            if shard not in self._listening:
                tried = self._tried[shard] = asyncio.Event()
                self._listening[shard] = asyncio.create_task(self._listen(shard, tried))

    async def _listen(self, shard: Shard, tried: asyncio.Event) -> None:
        while True:
            with suppress(Error):
                line = await shard.open(2, self._pass_on)
                try:
                    await _hold(line, tried)
                finally:
                    shard.discard(line)
            tried.set()
            await asyncio.sleep(shard.timeout_s / 10)

    def _pass_on(self, message: Plain) -> None:
        match message:
            case [b"pmessage", _, channel, text]:
                send_message(self._engine, Kind.CHANNEL, channel, text)


async def _hold(line: Line, tried: asyncio.Event) -> None:
    """Nothing more is asked on it, as `Link` could not tell a reply from a message."""
    await line.ask(b"PSUBSCRIBE", b"*")
    tried.set()
    await line.link.closed.wait()
