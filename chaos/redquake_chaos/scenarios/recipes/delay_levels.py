"""RocketMQ's design: a queue for each of 18 delays, so a queue's head is always the first due."""

from redquake_chaos.scenarios.recipes.delay import LEASE_MS, DelayRecipe
from redquake_chaos.scenarios.recipes.replies import number_in
from redquake_checkers.delays.schedule import Schedule

_MINUTES = (*range(1, 11), 20, 30, 60, 120)
LEVELS_MS = (1000, 5000, 10_000, 30_000, *(minutes * 60_000 for minutes in _MINUTES))
QUEUES = tuple(f"level-{level}" for level in range(1, len(LEVELS_MS) + 1))

# `heads` is a sorted set of levels, by the time from which each one's head may be taken.
APPEND = """
local heads, queue = unpack(KEYS)
local level, due_ms, message = unpack(ARGV)
redis.call("RPUSH", queue, due_ms .. " " .. message)
redis.call("ZADD", heads, "NX", due_ms, level)
"""
CLAIM_A_HEAD = """
local heads = KEYS[#KEYS]
local level = redis.call("ZRANGEBYSCORE", heads, 0, ARGV[1], "LIMIT", 0, 1)[1]
if not level then return end
redis.call("ZADD", heads, ARGV[2], level)
return {level, redis.call("LINDEX", KEYS[tonumber(level)], 0):match(" (%d+)")}
"""
MOVE_ON = """
local heads, queue = unpack(KEYS)
local level, message = unpack(ARGV)
if (redis.call("LINDEX", queue, 0) or ""):match(" (%d+)") ~= message then return end
redis.call("LPOP", queue)
local head = redis.call("LINDEX", queue, 0)
if head then redis.call("ZADD", heads, head:match("%d+"), level)
else redis.call("ZREM", heads, level) end
"""


class Levels(DelayRecipe):
    """Sound, at least once and in order: a level waits until its head is acknowledged."""

    async def send(self, message: int, schedule: Schedule) -> None:
        level = LEVELS_MS.index(schedule.delay_ms) + 1
        due_ms = schedule.first_due_ms(self.now_ms())
        await self.redis("EVAL", APPEND, 2, "heads", QUEUES[level - 1], level, due_ms, message)

    async def receive(self) -> int | None:
        keys, now_ms = (*QUEUES, "heads"), self.now_ms()
        head = await self.redis("EVAL", CLAIM_A_HEAD, len(keys), *keys, now_ms, now_ms + LEASE_MS)
        self.level = number_in(head, 0) or 0
        return number_in(head, 1)

    async def ack(self, message: int) -> None:
        await self.redis("EVAL", MOVE_ON, 2, "heads", QUEUES[self.level - 1], self.level, message)
