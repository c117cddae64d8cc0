from redquake_chaos.actors.client import CommandError
from redquake_chaos.scenarios.recipes.lock_token import Token

WAIT_MS = 200


class TokenThenWait(Token):
    """Broken by failover: one replica has the key, but the sentinels may promote the other."""

    async def acquire(self) -> bool:
        self.token = self.new_token()
        session = await self.primary.session()  # WAIT counts only its own connection's writes
        if await session.call("SET", self.key, self.token, "NX", "PX", self.lease_ms) is None:
            return False
        if await session.call("WAIT", 1, WAIT_MS) == 0:
            await self.release()
            raise CommandError("no replica confirmed it")
        return True
