import asyncio

from redquake_chaos.actors.client import CommandError, Connection, Word
from redquake_chaos.actors.env import Env
from redquake_chaos.scenarios.recipes.lock import LockRecipe
from redquake_chaos.scenarios.recipes.lock_token import DELETE_IF_OURS

ATTEMPTS = 3
SERVER_TIMEOUT_MS = 120  # so that one silent server does not use up the lease
LONGEST_BACK_OFF_S = 0.02


class Redlock(LockRecipe):
    """Sound while servers remember their keys and their clocks run true: two majorities overlap."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        names = env.system.running("server")
        self.servers = [env.connection(name, SERVER_TIMEOUT_MS) for name in names]
        self.majority = len(self.servers) // 2 + 1

    async def acquire(self) -> bool:
        clock_s = asyncio.get_running_loop().time
        drift_ms = self.lease_ms / 100 + 2
        for attempt in range(ATTEMPTS):
            if attempt:  # clients that split the votes must not collide again
                await asyncio.sleep(self.random.uniform(0, LONGEST_BACK_OFF_S))
            self.token, asked_s = self.new_token(), clock_s()
            votes = await self.ask_all("SET", self.key, self.token, "NX", "PX", self.lease_ms)
            left_ms = self.lease_ms - (clock_s() - asked_s) * 1000 - drift_ms
            if votes.count(True) >= self.majority and left_ms > 0:
                return True
            await self.give_up_attempt()
        if votes.count(False) <= len(votes) - self.majority:
            raise CommandError("no majority answered in time")
        return False

    async def give_up_attempt(self) -> None:
        """On every server, since one that did not answer may have set the key all the same."""
        await self.ask_all("EVAL", DELETE_IF_OURS, 1, self.key, self.token)

    async def release(self) -> None:
        answers = await self.ask_all("EVAL", DELETE_IF_OURS, 1, self.key, self.token)
        if answers.count(None) >= self.majority:
            raise CommandError("no majority answered in time")

    async def ask_all(self, *words: Word) -> list[bool | None]:
        """Whether each server said yes, or None if it did not answer."""

        async def ask(server: Connection) -> bool | None:
            try:
                return bool(await server.call(*words))
            except CommandError:
                return None

        return await asyncio.gather(*map(ask, self.servers))


class RedlockKeepingItsShare(Redlock):
    """Broken: what failed attempts leave behind denies everyone a majority until it expires."""

    async def give_up_attempt(self) -> None:
        pass
