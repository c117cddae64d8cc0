from redquake_chaos.scenarios.recipes.lock import LockRecipe


class GetThenDelete(LockRecipe):
    """Broken: a token says whose key it is, but looking and deleting are two commands."""

    async def acquire(self) -> bool:
        self.token = self.new_token()
        return await self.redis("SET", self.key, self.token, "NX", "PX", self.lease_ms) is not None

    async def release(self) -> None:
        if await self.redis("GET", self.key) == self.token:
            # If the lease runs out here, this deletes the next holder's key.
            await self.redis("DEL", self.key)
