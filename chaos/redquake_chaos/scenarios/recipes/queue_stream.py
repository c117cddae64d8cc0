from redquake_chaos.actors.env import Env
from redquake_chaos.scenarios.recipes.queue import QueueRecipe
from redquake_chaos.scenarios.recipes.replies import bytes_in, number_in, part_of
from redquake_reference.wire import Reply

GROUP = "workers"


class StreamGroup(QueueRecipe):
    """Sound, at least once: the group remembers who has which message, and since when."""

    acknowledges = True

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self.consumer = f"consumer-{env.client}"

    async def open(self) -> None:
        await self.redis("XGROUP", "CREATE", self.key, GROUP, "0", "MKSTREAM")

    async def send(self, message: int) -> None:
        await self.redis("XADD", self.key, "*", "message", message)

    async def receive(self) -> int | None:
        self.entry = await self.abandoned_entry() or await self.new_entry()
        return number_in(self.entry, 1, 1)

    async def ack(self, message: int) -> None:
        await self.redis("XACK", self.key, GROUP, bytes_in(self.entry, 0))

    async def abandoned_entry(self) -> Reply:
        claim = "XAUTOCLAIM", self.key, GROUP, self.consumer, self.lease_ms, "0"
        return part_of(await self.redis(*claim, "COUNT", 1), 1, 0)

    async def new_entry(self) -> Reply:
        read = "XREADGROUP", "GROUP", GROUP, self.consumer, "COUNT", 1
        return part_of(await self.redis(*read, "STREAMS", self.key, ">"), 0, 1, 0)
