"""Code over `shared=`, a semaphore, a cache or a limiter: each wrong way beside a right one."""

import time
import uuid

import redquake
from chaos.tests.actors import connect


class Ledger:
    def __init__(self):
        self.charges = []

    def charge(self, order, key=None):
        if key is None or order not in self.charges:
            self.charges.append(order)

    def all(self):
        return self.charges


def order(r, value):
    r.rpush("orders", value)


def charging(with_key):
    def work(r, env):
        if order := r.lindex("orders", 0):
            env.shared.charge(order, key=order if with_key else None)
            r.lrem("orders", 1, order)

    def charged_once(env):
        charges = env.shared.all()
        assert len(set(charges)) == len(charges)

    return redquake.scenario(
        connect,
        [order, work],
        invariant=charged_once,
        final=["work"],
        shared=Ledger,
        clients=1,
        faults=["client-crash"],
    )


class Semaphore:
    TAKE = """
    local time = redis.call("TIME")
    local now_ms = time[1] * 1000 + math.floor(time[2] / 1000)
    redis.call("ZREMRANGEBYSCORE", KEYS[1], 0, now_ms - 2001)
    return redis.call("ZCARD", KEYS[1]) < 2 and redis.call("ZADD", KEYS[1], now_ms, ARGV[1])
    """

    def __init__(self, env):
        self.redis = connect(env)

    def acquire(self, blocking):
        self.token = uuid.uuid4().hex
        return self.take()

    def take(self):
        return self.redis.eval(self.TAKE, 1, "permits", self.token) == 1

    def release(self):
        self.redis.zrem("permits", self.token)


class CountThenAdd(Semaphore):
    def take(self):
        self.redis.zremrangebyscore("permits", 0, time.time() - 2.01)
        is_free = self.redis.zcard("permits") < 2
        return is_free and self.redis.zadd("permits", {self.token: time.time()})


class NeverExpires(Semaphore):
    TAKE = 'return redis.call("ZCARD", KEYS[1]) < 2 and redis.call("ZADD", KEYS[1], 0, ARGV[1])'


class CacheAside:
    ttl_s = 2

    def __init__(self, env):
        self.redis, self.database = connect(env), env.shared

    def stored(self):
        return self.database.get("row")

    def read(self):
        if (value := self.redis.get("row")) is None and (value := self.stored()) is not None:
            self.redis.set("row", value, ex=self.ttl_s)
        return value

    def write(self, value):
        self.database["row"] = value
        self.redis.delete("row")


class WithoutTtl(CacheAside):
    ttl_s = None


class KeepsItsOwnCopy(CacheAside):
    copy = None

    def read(self):
        self.copy = self.copy or super().read()
        return self.copy


class IncrThenExpire:
    def __init__(self, env):
        self.redis = connect(env)

    def allow(self):
        count = self.redis.incr("k")
        if count == 1:
            self.redis.expire("k", 1)
        return count <= 3


class ExpiresAtOnce(IncrThenExpire):
    def allow(self):
        return self.redis.pipeline().incr("k").expire("k", 1, nx=True).execute()[0] <= 3


class RefusalsProlong(IncrThenExpire):
    def allow(self):
        return self.redis.pipeline().incr("k").expire("k", 5).execute()[0] <= 3


def semaphore(factory):
    return redquake.semaphore_scenario(factory, holders=2, lease_s=2)


def cache(factory):
    return redquake.cache_scenario(factory, stale_for_s=2, shared=dict)


def limiter(factory, **options):
    return redquake.rate_limit_scenario(factory, burst=6, rate=3, **options)
