from redquake_chaos.actors.env import Env
from redquake_chaos.scenarios.recipes.lock import LockRecipe

# The lock is a hash with one field: its owner's token, and how many times the owner has taken it.
TAKE = """
if redis.call("EXISTS", KEYS[1]) > redis.call("HEXISTS", KEYS[1], ARGV[1]) then return 0 end
redis.call("HINCRBY", KEYS[1], ARGV[1], 1)
return redis.call("PEXPIRE", KEYS[1], ARGV[2])
"""
ADD_IF_OURS = """
if redis.call("HEXISTS", KEYS[1], ARGV[1]) == 0 then return 0 end
redis.call("HINCRBY", KEYS[1], ARGV[1], ARGV[3])
return redis.call("PEXPIRE", KEYS[1], ARGV[2])
"""
GIVE_BACK = """
if redis.call("HEXISTS", KEYS[1], ARGV[1]) == 0 then return 0 end
return redis.call("HINCRBY", KEYS[1], ARGV[1], -1) == 0 and redis.call("DEL", KEYS[1]) or 1
"""


class Reentrant(LockRecipe):
    """Sound on one server: what was sent for an earlier hold has an earlier token."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self.watchdog = env.primary().call  # so that a renewal never queues behind the work

    async def acquire(self) -> bool:
        self.token = self.new_token()
        return await self.redis("EVAL", TAKE, 1, self.key, self.token, self.lease_ms) == 1

    async def acquire_again(self) -> bool:
        # Unlike TAKE, this never makes the key: after a lapse the count would start again at 1.
        return await self.redis("EVAL", ADD_IF_OURS, 1, self.key, self.token, self.lease_ms, 1) == 1

    async def extend(self) -> bool:
        renew = ("EVAL", ADD_IF_OURS, 1, self.key, self.token, self.lease_ms, 0)
        return await self.watchdog(*renew) == 1

    async def release(self) -> None:
        await self.redis("EVAL", GIVE_BACK, 1, self.key, self.token)


class FixedOwner(Reentrant):
    """Broken: with one token for life, a release that comes late undoes a later acquire."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self.token = super().new_token()

    def new_token(self) -> bytes:
        return self.token
