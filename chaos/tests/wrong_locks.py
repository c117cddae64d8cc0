"""Locks on plain redis-py, as people write them: one right, and five wrong."""

import time
import uuid

import redis

import redquake

LEASE_S = 2
DELETE_IF_OURS = "return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('DEL', KEYS[1]) or 0"


class Right:
    def __init__(self, env):
        self.redis = redis.Redis.from_url(env.url)

    def acquire(self, blocking):
        self.token = uuid.uuid4().hex.encode()
        return self.redis.set("lock", self.token, nx=True, ex=LEASE_S)

    def release(self):
        self.redis.eval(DELETE_IF_OURS, 1, "lock", self.token)


class SetnxThenExpire(Right):
    def acquire(self, blocking):
        self.token = uuid.uuid4().hex.encode()
        return self.redis.setnx("lock", self.token) and self.redis.expire("lock", LEASE_S)


class LookThenSet(Right):
    def acquire(self, blocking):
        self.token = uuid.uuid4().hex.encode()
        return not self.redis.exists("lock") and self.redis.set("lock", self.token, ex=LEASE_S)


class PlainDelete(Right):
    def release(self):
        self.redis.delete("lock")


class GetThenDelete(Right):
    def release(self):
        if self.redis.get("lock") == self.token:
            self.redis.delete("lock")


class StealsAnExpiredDeadline(Right):
    """The key holds its deadline. Two that both see it pass both take the lock."""

    def acquire(self, blocking):
        self.token = repr(time.time() + LEASE_S).encode()
        if self.redis.setnx("lock", self.token):
            return True
        deadline = self.redis.get("lock")
        return deadline and float(deadline) < time.time() and self.redis.set("lock", self.token)


WRONG = {
    SetnxThenExpire: "never-freed",
    LookThenSet: "two-holders",
    PlainDelete: "two-holders",
    GetThenDelete: "two-holders",
    StealsAnExpiredDeadline: "two-holders",
}
SCENARIOS = {
    lock.__name__: redquake.lock_scenario(lock, LEASE_S, breaks=WRONG.get(lock))
    for lock in (Right, *WRONG)
}


class TwiceWrong(Right):
    def acquire(self, blocking):
        self.token = b"ours"
        is_free = not self.redis.exists("lock")
        return is_free and self.redis.set("lock", self.token) and self.redis.expire("lock", LEASE_S)
