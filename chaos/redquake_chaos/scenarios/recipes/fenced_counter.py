from contextlib import suppress

from redquake_chaos.actors.client import Refused
from redquake_chaos.actors.env import Env
from redquake_chaos.scenarios.recipes.lock_service import (
    LOCK,
    lock_client,
    nodes_in_turn,
    with_workload_errors,
)
from redquake_chaos.scenarios.recipes.locked_counter import LockedCounter
from redquake_reference.locks.client.errors import LockError

FENCED_OFF = "fenced off"

# A script goes no further unless the token is the highest that the store has seen.
_FENCE = """
if tonumber(ARGV[1]) < tonumber(redis.call('GET', KEYS[1]) or 0) then return false end
redis.call('SET', KEYS[1], ARGV[1])
"""
_READ = _FENCE + "return tonumber(redis.call('GET', KEYS[2]) or 0)"
_WRITE = _FENCE + "redis.call('SET', KEYS[2], ARGV[2]) return tonumber(ARGV[2])"


class FencedStore(LockedCounter):
    """Sound, with no look at a clock: the store turns away a holder that has been succeeded.

    The read must show its token too, or an old holder's write could land just after it.
    """

    async def add_one(self, token: int) -> int:
        value = await self._fenced(_READ, token)
        return await self._fenced(_WRITE, token, value + 1)

    async def _fenced(self, script: str, *arguments: int) -> int:
        value = await self.redis("EVAL", script, 2, "fence", "counter", *arguments)
        if not isinstance(value, int):
            raise Refused(FENCED_OFF)
        return value


class FencedCounter(FencedStore):
    """Its tokens come from the lock service."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self._env = env
        self._locks = lock_client(env, nodes_in_turn(env))

    async def increment(self) -> int:
        # A new owner gets a new token, which fences off any write of ours that is still on its way.
        owner, lease_s = self.new_token().decode(), self.lease_ms / 1000
        with with_workload_errors(self._env):
            grant = await self._locks.acquire(LOCK, lease_s, wait_s=lease_s, owner=owner)
        try:
            return await self.add_one(grant.token)
        finally:
            with suppress(LockError):
                await self._locks.release(grant)
