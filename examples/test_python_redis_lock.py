"""python-redis-lock has one holder at a time, but one connection error ends its renewal."""

import redis
import redis_lock

import redquake


def make_lock(env):
    return redis_lock.Lock(redis.Redis.from_url(env.url), "job", expire=2)


def make_renewing_lock(env):
    return redis_lock.Lock(redis.Redis.from_url(env.url), "job", expire=2, auto_renewal=True)


leased = redquake.lock_scenario(make_lock, lease_s=2, faults=["pause", "client-crash", "reset"])
renewing = redquake.lock_scenario(
    make_renewing_lock, lease_s=2, faults=["pause", "client-crash"], stays_held=True
)
renewing_through_a_reset = redquake.lock_scenario(
    make_renewing_lock, lease_s=2, faults=["reset"], stays_held=True, breaks="lapsed"
)


def test_one_holder_at_a_time():
    redquake.verify(leased, seed=1, runs=12)


def test_renewal_keeps_the_lock_while_the_network_is_well():
    redquake.verify(renewing, seed=1, runs=12)


def test_one_connection_error_ends_renewal_for_good():
    redquake.verify(renewing_through_a_reset, seed=1, runs=50)
