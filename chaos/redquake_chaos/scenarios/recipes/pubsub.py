import asyncio
from collections import deque
from contextlib import suppress

from redquake_chaos.actors.client import CommandError, Session
from redquake_chaos.actors.env import Env
from redquake_chaos.scenarios.recipes.queue import QueueRecipe
from redquake_chaos.scenarios.recipes.replies import number_in

RESUBSCRIBE_AFTER_S = 0.5


class PubSub(QueueRecipe):
    """Broken: the server keeps nothing for a subscriber that is away, however briefly."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self.env = env
        self.inbox: deque[int | None] = deque()

    async def open(self) -> None:
        self.env.host.spawn(self.listen(await self.subscribe()))

    async def send(self, message: int) -> None:
        await self.redis("PUBLISH", self.key, message)

    async def receive(self) -> int | None:
        return self.inbox.popleft() if self.inbox else None

    async def subscribe(self) -> Session:
        session = await self.env.primary().session()
        await session.call("SUBSCRIBE", self.key)
        return session

    async def listen(self, session: Session) -> None:
        while True:
            try:
                self.inbox.append(number_in(await session.next_push(), 2))
                self.env.do_next("receive")
            except CommandError:
                await asyncio.sleep(RESUBSCRIBE_AFTER_S)
                with suppress(CommandError):
                    session = await self.subscribe()
