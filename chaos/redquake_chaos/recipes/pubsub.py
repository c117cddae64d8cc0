import asyncio
from collections import deque
from contextlib import closing, suppress

from redquake_chaos.client import CommandError, Connection, Session
from redquake_chaos.env import Env
from redquake_chaos.recipes.queue import QueueRecipe
from redquake_chaos.recipes.replies import number_in
from redquake_chaos.workloads import Refused

RESUBSCRIBE_AFTER_S = 0.5


class PubSub(QueueRecipe):
    """Broken: the server keeps nothing for a subscriber that is away, however briefly.

    Client 0 subscribes, and nobody publishes until it first has.
    """

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self.do_next = env.do_next
        self.inbox: deque[int | None] = deque()
        self.has_begun = False
        if env.client == 0:
            env.host.spawn(self.stay_subscribed(env.primary()))

    async def send(self, message: int) -> None:
        if not (self.has_begun or await self.redis("EXISTS", "begun")):
            raise Refused("nobody has subscribed yet")
        self.has_begun = True
        await self.redis("PUBLISH", self.key, message)

    async def receive(self) -> int | None:
        return self.inbox.popleft() if self.inbox else None

    async def stay_subscribed(self, connection: Connection) -> None:
        while True:
            with suppress(CommandError):
                await self.listen(await connection.session())
            await asyncio.sleep(RESUBSCRIBE_AFTER_S)

    async def listen(self, session: Session) -> None:
        with closing(session.transport):
            await session.call("SUBSCRIBE", self.key)
            await self.redis("SET", "begun", 1)
            while push := await session.next_push():
                self.inbox.append(number_in(push, 2))
                self.do_next("receive")
