import asyncio

from redquake_chaos.actors.client import CommandError
from redquake_chaos.scenarios.recipes.lock_token import Token


class LockedCounter(Token):
    """Broken, though its lock is sound: the counter takes a write from whoever sends one."""

    async def increment(self) -> int | None:
        """The counter's new value, or None if the lock was taken."""
        clock_s = asyncio.get_running_loop().time
        held_until_s = clock_s() + self.lease_ms / 1000
        if not await self.acquire():
            return None
        stored = await self.redis("GET", "counter")
        value = int(stored) + 1 if isinstance(stored, bytes) else 1
        if clock_s() >= held_until_s:
            raise CommandError("its lease ran out before it could write")
        # Looking at the clock is no cure: the pause can come here.
        await self.redis("SET", "counter", value)
        await self.release()
        return value
