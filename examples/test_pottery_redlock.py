"""pottery's Redlock has one holder at a time, but its `extend` does not look at the clock."""

import pottery
import redis

import redquake


def make_lock(env):
    masters = {redis.Redis.from_url(url) for url in env.urls}
    return pottery.Redlock(key="job", masters=masters, auto_release_time=2)


on_five_servers = redquake.lock_scenario(
    make_lock, lease_s=2, system="five-fsync", faults=["partition", "crash", "pause", "drop-reply"]
)
late_replies = redquake.lock_scenario(
    make_lock, lease_s=2, faults=["delay"], yes_means_yes=True, breaks="stale-yes"
)


def test_one_holder_at_a_time():
    redquake.verify(on_five_servers, seed=1, runs=8)


def test_extend_returns_normally_after_another_client_took_the_lock():
    redquake.verify(late_replies, seed=1, runs=80)
