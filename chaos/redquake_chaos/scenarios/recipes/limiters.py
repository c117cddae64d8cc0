"""Each lets `BURST` requests through at once, and then `RATE` a second."""

from redquake_chaos.actors.env import Env
from redquake_chaos.scenarios.recipes.replies import number_in

BURST = 3
RATE = 2
REQUEST = 1000  # the room that one takes in a funnel, which so leaks `RATE` each millisecond

POUR = """
local size, leak_per_ms, request = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
local time = redis.call("TIME")
local now_ms = time[1] * 1000 + math.floor(time[2] / 1000)
local level, at_ms = unpack(redis.call("HMGET", KEYS[1], "level", "at_ms"))
level = math.max(0, (level or 0) - (now_ms - (at_ms or 0)) * leak_per_ms) + request
if level > size then return 0 end
redis.call("HSET", KEYS[1], "level", level, "at_ms", now_ms)
return 1
"""


class Funnel:
    """Broken: clients that read the same level all add to it, and only one addition counts."""

    key = "limit"

    def __init__(self, env: Env) -> None:
        self.redis = env.primary().call
        self.clock_ms = env.host.wall_clock_ms

    async def allow(self) -> bool:
        funnel = await self.redis("HMGET", self.key, "level", "at_ms")
        level, at_ms = number_in(funnel, 0) or 0, number_in(funnel, 1) or 0
        now_ms = self.clock_ms()
        level = max(0, level - (now_ms - at_ms) * RATE) + REQUEST
        if level > BURST * REQUEST:
            return False
        await self.redis("HSET", self.key, "level", level, "at_ms", now_ms)
        return True


class FunnelInAScript(Funnel):
    """Sound: the same sums in one step, on one clock. It needs no module."""

    async def allow(self) -> bool:
        return await self.redis("EVAL", POUR, 1, self.key, BURST * REQUEST, RATE, REQUEST) == 1


class Throttle(Funnel):
    """Sound: one command does it all. It lets one more through than its `max_burst`."""

    async def allow(self) -> bool:
        return number_in(await self.redis("CL.THROTTLE", self.key, BURST - 1, RATE, 1), 0) == 0
