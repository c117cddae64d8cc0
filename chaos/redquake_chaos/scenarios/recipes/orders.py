"""An order that is not paid in time is closed, by a message that was delayed for that long."""

from redquake_chaos.scenarios.recipes.delay_zset import ClaimThenRemove
from redquake_checkers.delays.schedule import Schedule

PLACE = """
local unpaid, delayed = unpack(KEYS)
redis.call("SADD", unpaid, ARGV[1])
redis.call("ZADD", delayed, ARGV[2], ARGV[1])
"""
# The ledger stands for all that an outcome sets off, such as shipping or restocking.
SETTLE = """
local unpaid, ledger = unpack(KEYS)
if redis.call("SREM", unpaid, ARGV[1]) == 0 then return end
return redis.call("RPUSH", ledger, ARGV[1] .. " " .. ARGV[2])
"""


class Orders(ClaimThenRemove):
    """Sound: only the first to settle an order does anything, so a message may well come twice."""

    async def send(self, message: int, schedule: Schedule) -> None:
        due_ms = schedule.first_due_ms(self.now_ms())
        await self.redis("EVAL", PLACE, 2, "unpaid", self.key, message, due_ms)

    async def pay(self, order: int) -> bool:
        return await self.settle(order, "paid")

    async def ack(self, message: int) -> None:
        await self.settle(message, "closed")
        await super().ack(message)

    async def settle(self, order: int, outcome: str) -> bool:
        return bool(await self.redis("EVAL", SETTLE, 2, "unpaid", "ledger", order, outcome))

    async def ledger(self) -> list[tuple[int, str]]:
        lines = await self.redis("LRANGE", "ledger", 0, -1)
        assert isinstance(lines, list)
        entries = (line.decode().split() for line in lines if isinstance(line, bytes))
        return [(int(order), outcome) for order, outcome in entries]
