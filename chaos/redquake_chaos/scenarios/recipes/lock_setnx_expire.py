from redquake_chaos.scenarios.recipes.lock import LockRecipe


class SetnxExpire(LockRecipe):
    """Broken: the key and its lease are set by two commands."""

    async def acquire(self) -> bool:
        if await self.redis("SETNX", self.key, "taken") == 0:
            return False
        # A client that dies here leaves a key that never expires.
        await self.redis("PEXPIRE", self.key, self.lease_ms)
        return True

    async def release(self) -> None:
        await self.redis("DEL", self.key)
