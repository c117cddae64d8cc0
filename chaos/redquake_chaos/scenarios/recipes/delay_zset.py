"""A sorted set, in which a message's score is the time at which it is due."""

from redquake_chaos.scenarios.recipes.delay import LEASE_MS, DelayRecipe
from redquake_chaos.scenarios.recipes.replies import number_in
from redquake_checkers.delays.schedule import Schedule
from redquake_reference.wire import Reply

CLAIM = """
local member = redis.call("ZRANGEBYSCORE", KEYS[1], 0, ARGV[1], "LIMIT", 0, 1)[1]
if member then redis.call("ZADD", KEYS[1], ARGV[2], member) end
return member
"""


async def claim_first_due(recipe: DelayRecipe) -> Reply:
    """To claim a member is to make it due again a lease from now."""
    now_ms = recipe.now_ms()
    return await recipe.redis("EVAL", CLAIM, 1, recipe.key, now_ms, now_ms + LEASE_MS)


class LookThenRemove(DelayRecipe):
    """Broken: until its ZREM arrives, every consumer that looks gets the same message."""

    async def send(self, message: int, schedule: Schedule) -> None:
        await self.redis("ZADD", self.key, schedule.first_due_ms(self.now_ms()), message)

    async def receive(self) -> int | None:
        due = await self.redis("ZRANGEBYSCORE", self.key, 0, self.now_ms(), "LIMIT", 0, 1)
        return number_in(due, 0)

    async def ack(self, message: int) -> None:
        await self.redis("ZREM", self.key, message)


class ClaimThenRemove(LookThenRemove):
    """Sound, at least once: one consumer has it for a lease, and then it is another's turn."""

    async def receive(self) -> int | None:
        return number_in(await claim_first_due(self))
