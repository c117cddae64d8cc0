from redquake_chaos.actors.env import Env
from redquake_chaos.scenarios.recipes.replies import number_in


class SortedSetQueue:
    """Sound: ZPOPMIN finds the most urgent item and takes it in one step."""

    key = "queue"

    def __init__(self, env: Env) -> None:
        self.redis = env.primary().call

    async def enqueue(self, priority: int, item: int) -> None:
        await self.redis("ZADD", self.key, priority, item)

    async def dequeue(self) -> list[int | None] | None:
        """The priority and the item."""
        popped = await self.redis("ZPOPMIN", self.key)
        return [number_in(popped, 1), number_in(popped, 0)] if popped else None
