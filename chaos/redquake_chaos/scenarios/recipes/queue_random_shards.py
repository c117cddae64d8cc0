from redquake_chaos.actors.env import Env
from redquake_chaos.scenarios.recipes.queue import QueueRecipe
from redquake_chaos.scenarios.recipes.replies import number_in

TIMEOUT_MS = 60_000  # a pop whose reply is not waited for loses its message


class RandomShards(QueueRecipe):
    """Sound while replies arrive: each message is on one shard, and one pop takes it.

    The proxy pushes to any shard and pops from any, so there is no order. Not every proxy tries all
    shards before it says that there is nothing: to empty the queue, ask each shard itself.
    """

    def __init__(self, env: Env) -> None:
        self.redis = env.connection("proxy", TIMEOUT_MS).call
        self.shards = [env.connection(name, TIMEOUT_MS) for name in env.system.running("server")]

    async def send(self, message: int) -> None:
        await self.redis("RPUSH", self.key, message)

    async def receive(self) -> int | None:
        return number_in(await self.redis("LPOP", self.key))

    async def receive_leftover(self) -> int | None:
        for shard in self.shards:
            if popped := await shard.call("LPOP", self.key):
                return number_in(popped)
        return None
