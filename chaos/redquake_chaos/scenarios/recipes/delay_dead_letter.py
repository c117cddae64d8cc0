"""RabbitMQ's design: a message waits in a queue that nobody reads, until its time to live is over.

It is then a dead letter, and goes to the queue that consumers read.
"""

from redquake_chaos.scenarios.recipes.delay import DelayRecipe
from redquake_chaos.scenarios.recipes.replies import number_in
from redquake_checkers.delays.schedule import Schedule

EXPIRE_HEADS = """
local waiting, dead_letters = unpack(KEYS)
while true do
  local expires_ms, message = (redis.call("LINDEX", waiting, 0) or ""):match("(%d+) (%d+)")
  if not message or tonumber(expires_ms) > tonumber(ARGV[1]) then return end
  redis.call("LPOP", waiting)
  redis.call("RPUSH", dead_letters, message)
end
"""


class DeadLetter(DelayRecipe):
    """Broken, unless all delays are the same: a message expires only at the head of its queue."""

    acknowledges = False

    async def send(self, message: int, schedule: Schedule) -> None:
        await self.redis("RPUSH", self.key, f"{schedule.first_due_ms(self.now_ms())} {message}")

    async def receive(self) -> int | None:
        await self.redis("EVAL", EXPIRE_HEADS, 2, self.key, "dead-letters", self.now_ms())
        return number_in(await self.redis("LPOP", "dead-letters"))
