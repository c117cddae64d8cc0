"""A delay queue that loses messages, beside one that leases them.

redquake chaos examples/delay_queues.py
"""

import time

import redis

import redquake


class Reminders:
    def __init__(self, env):
        self.redis = redis.Redis.from_url(env.url, socket_timeout=1)

    def send(self, message, delay_s):
        self.redis.zadd("later", {message: time.time() + delay_s})

    def receive(self):
        for message in self.redis.zrangebyscore("later", 0, time.time(), start=0, num=1):
            if self.redis.zrem("later", message):  # gone before anyone has it
                return message
        return None


class LeasedReminders(Reminders):
    CLAIM = """
    local message = redis.call("ZRANGEBYSCORE", KEYS[1], 0, ARGV[1], "LIMIT", 0, 1)[1]
    if message then redis.call("ZADD", KEYS[1], ARGV[1] + 1, message) end
    return message
    """

    def receive(self):
        return self.redis.eval(self.CLAIM, 1, "later", time.time())

    def ack(self, message):
        self.redis.zrem("later", message)


forgetful = redquake.delay_scenario(Reminders, breaks="lost")
reliable = redquake.delay_scenario(LeasedReminders)
