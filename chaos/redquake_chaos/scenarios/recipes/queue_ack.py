from redquake_chaos.scenarios.recipes.queue import BLOCK_S
from redquake_chaos.scenarios.recipes.queue_list import ListQueue
from redquake_chaos.scenarios.recipes.replies import number_in

# BLMOVE cannot note the time, and its caller may die before it could. So a message's lease runs
# from when this script first sees it taken.
RECLAIM = """
local queue, taken, first_seen = unpack(KEYS)
local time = redis.call("TIME")
local now_ms = time[1] * 1000 + math.floor(time[2] / 1000)
for _, message in ipairs(redis.call("LRANGE", taken, 0, -1)) do
  redis.call("HSETNX", first_seen, message, now_ms)
  if now_ms - redis.call("HGET", first_seen, message) >= tonumber(ARGV[1]) then
    redis.call("LREM", taken, 1, message)
    redis.call("HDEL", first_seen, message)
    redis.call("LPUSH", queue, message)
  end
end
"""


class AcknowledgedList(ListQueue):
    """Sound, at least once: the server keeps a message until its consumer says it is done."""

    acknowledges = True

    async def receive(self) -> int | None:
        await self.redis("EVAL", RECLAIM, 3, self.key, "taken", "first-seen", self.lease_ms)
        return number_in(await self.redis("BLMOVE", self.key, "taken", "LEFT", "RIGHT", BLOCK_S))

    async def ack(self, message: int) -> None:
        await self.redis("LREM", "taken", 1, message)
        await self.redis("HDEL", "first-seen", message)
