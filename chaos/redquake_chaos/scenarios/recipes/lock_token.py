from redquake_chaos.scenarios.recipes.lock import LockRecipe

DELETE_IF_OURS = """
local owner = redis.call("GET", KEYS[1])
return owner == ARGV[1] and redis.call("DEL", KEYS[1]) or 0
"""


class Token(LockRecipe):
    """Sound on one server: nothing can come between a script's look and its delete."""

    async def acquire(self) -> bool:
        self.token = self.new_token()
        return await self.redis("SET", self.key, self.token, "NX", "PX", self.lease_ms) is not None

    async def release(self) -> None:
        await self.redis("EVAL", DELETE_IF_OURS, 1, self.key, self.token)
