"""redis-py's own lock is sound, but the default client can take it and say that it did not."""

import redis
import redis.asyncio

import redquake


def make_lock(env):
    return redis.Redis.from_url(env.url).lock("job", timeout=2)


def make_async_lock(env):
    return redis.asyncio.Redis.from_url(env.url).lock("job", timeout=2)


def make_resending_lock(env):
    """Unlike `from_url`, this client sends a command again when its reply is lost."""
    return redis.Redis(env.host, env.port).lock("job", timeout=2)


plain = redquake.lock_scenario(make_lock, lease_s=2, no_means_no=True)
with_asyncio = redquake.lock_scenario(make_async_lock, lease_s=2, no_means_no=True)
resending = redquake.lock_scenario(
    make_resending_lock,
    lease_s=2,
    faults=["drop-reply"],
    no_means_no=True,
    breaks="refused-but-taken",
)


def test_the_lock_is_sound():
    redquake.verify(plain, seed=1, runs=25)


def test_the_asyncio_lock_is_sound():
    redquake.verify(with_asyncio, seed=1, runs=25)


def test_the_default_client_says_no_to_a_lock_that_it_took():
    redquake.verify(resending, seed=1, runs=100)
