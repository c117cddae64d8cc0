from redquake_chaos.scenarios.recipes.queue import BLOCK_S, QueueRecipe
from redquake_chaos.scenarios.recipes.replies import number_in


class ListQueue(QueueRecipe):
    """Broken: once BLPOP has run, the only copy of the message is in a reply on its way."""

    async def send(self, message: int) -> None:
        await self.redis("RPUSH", self.key, message)

    async def receive(self) -> int | None:
        return number_in(await self.redis("BLPOP", self.key, BLOCK_S), 1)
