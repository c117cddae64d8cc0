"""A queue, a flash sale and a rate limiter, each with a wrong design beside a right one.

redquake chaos examples/queues_and_limits.py
"""

import time
import uuid

import redis

import redquake


class Jobs:
    def __init__(self, env):
        self.redis = redis.Redis.from_url(env.url, socket_timeout=1)

    def send(self, message):
        self.redis.rpush("jobs", message)

    def receive(self):
        return self.redis.lpop("jobs")


class LeasedJobs(Jobs):
    """A job's score is the time from which it may be taken."""

    TAKE = """
    local job = redis.call("ZRANGE", KEYS[1], 0, ARGV[1], "BYSCORE", "LIMIT", 0, 1)[1]
    if job then redis.call("ZADD", KEYS[1], ARGV[1] + 2, job) end
    return job
    """

    def send(self, message):
        self.redis.zadd("jobs", {message: 0})

    def receive(self):
        return self.redis.eval(self.TAKE, 1, "jobs", time.time())

    def ack(self, message):
        self.redis.zrem("jobs", message)


forgetful = redquake.queue_scenario(Jobs, breaks="lost")
reliable = redquake.queue_scenario(LeasedJobs, lease_s=2)


class Sale:
    def __init__(self, env):
        self.redis = redis.Redis.from_url(env.url, socket_timeout=1)

    def open(self, stock):
        self.redis.set("left", stock)

    def buy(self, order):
        if self.left() < 1:
            return False
        self.redis.decr("left")
        return True

    def left(self):
        return int(self.redis.get("left"))


class TakeFirst(Sale):
    def buy(self, order):
        return self.redis.decr("left") >= 0


hasty = redquake.sale_scenario(Sale, stock=3, breaks="oversold")
careful = redquake.sale_scenario(TakeFirst, stock=3)


class FixedWindow:
    def __init__(self, env):
        self.redis = redis.Redis.from_url(env.url, socket_timeout=1)

    def allow(self):
        return self.redis.incr(f"limit:{int(time.time())}") <= 3


class SlidingLog(FixedWindow):
    ADMIT = """
    local time = redis.call("TIME")
    local now_ms = time[1] * 1000 + math.floor(time[2] / 1000)
    redis.call("ZREMRANGEBYSCORE", KEYS[1], 0, now_ms - 1000)
    return redis.call("ZCARD", KEYS[1]) < 3 and redis.call("ZADD", KEYS[1], now_ms, ARGV[1])
    """

    def allow(self):
        return self.redis.eval(self.ADMIT, 1, "limit", uuid.uuid4().hex) == 1


windowed = redquake.rate_limit_scenario(FixedWindow, burst=3, rate=3, breaks="over-limit")
sliding = redquake.rate_limit_scenario(SlidingLog, burst=3, rate=3)
