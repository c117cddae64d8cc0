from redquake_chaos.scenarios.recipes.lock import LockRecipe


class PlainDelete(LockRecipe):
    """Broken: one command sets the key with its lease, but nothing says whose key it is."""

    async def acquire(self) -> bool:
        return await self.redis("SET", self.key, "taken", "NX", "PX", self.lease_ms) is not None

    async def release(self) -> None:
        # If the lease runs out here, this deletes the next holder's key.
        await self.redis("DEL", self.key)
