from abc import ABC, abstractmethod

from redquake_chaos.actors.env import Env


class LockRecipe(ABC):
    """One client's use of a leased lock."""

    key = "lock"

    def __init__(self, env: Env) -> None:
        self.primary = env.primary()
        self.redis = self.primary.call
        self.lease_ms = env.settings.lease_ms
        self.random = env.host.random

    def new_token(self) -> bytes:
        return b"%032x" % self.random.getrandbits(128)

    @abstractmethod
    async def acquire(self) -> bool:
        """Try once, and say whether the lock is now ours."""

    @abstractmethod
    async def release(self) -> None: ...
