from redquake_chaos.client import ErrorReply
from redquake_chaos.env import Env
from redquake_chaos.recipes.queue import QueueRecipe
from redquake_chaos.recipes.replies import bytes_in, number_in, part_of
from redquake_reference.wire import Reply

GROUP = "workers"


class StreamGroup(QueueRecipe):
    """Sound, at least once: the group remembers who has which message, and since when."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self.consumer = f"consumer-{env.client}"
        self.has_group = False

    async def send(self, message: int) -> None:
        await self.redis("XADD", self.key, "*", "message", message)

    async def receive(self) -> int | None:
        if not self.has_group:
            await self.create_group()
        self.entry = await self.abandoned_entry() or await self.new_entry()
        return number_in(self.entry, 1, 1)

    async def ack(self, message: int) -> None:
        await self.redis("XACK", self.key, GROUP, bytes_in(self.entry, 0))

    async def create_group(self) -> None:
        """From 0, since a group made at `$` never sees what was sent before it."""
        try:
            await self.redis("XGROUP", "CREATE", self.key, GROUP, "0", "MKSTREAM")
        except ErrorReply as error:
            if error.code != "BUSYGROUP":
                raise
        self.has_group = True

    async def abandoned_entry(self) -> Reply:
        claim = "XAUTOCLAIM", self.key, GROUP, self.consumer, self.lease_ms, "0"
        return part_of(await self.redis(*claim, "COUNT", 1), 1, 0)

    async def new_entry(self) -> Reply:
        read = "XREADGROUP", "GROUP", GROUP, self.consumer, "COUNT", 1
        return part_of(await self.redis(*read, "STREAMS", self.key, ">"), 0, 1, 0)
