"""`chaos --target` leaves a server its keys."""

import pytest

from redquake_core.errors import UsageError
from redquake_worlds.external.confining import Confinement
from tests.caches import Cache
from worlds.tests.test_target_world import replies_to, rig_for


@pytest.fixture
def cache(start_redis):
    with Cache(start_redis()) as cache:
        yield cache


def test_a_cache_without_room_is_refused(redquake, cache):
    cache.leave(100_000)
    done = redquake("chaos", "lock-token", "--target", cache.url, "--runs", 1)
    assert (done.returncode, "free under its maxmemory" in done.stderr) == (2, True)
    assert cache.is_whole()


@pytest.mark.parametrize("policy", ["allkeys-lru", "noeviction"])
def test_a_write_that_does_not_fit_is_not_sent(cache, policy):
    cache.leave(20_000_000, policy)
    assert replies_to(cache.url, ["INCR", "k"]) == [1]
    with pytest.raises(UsageError, match="next step may need"):
        replies_to(cache.url, ["SETRANGE", "k", "30000000", "a"])
    assert cache.is_whole()


def test_no_play_is_judged_once_the_server_has_evicted(cache, monkeypatch):
    rig = rig_for(cache.url)
    monkeypatch.setattr("worlds.tests.test_target_world.rig_for", lambda *_, **__: rig)
    cache.leave(-50_000)
    cache.leave(50_000_000)
    with pytest.raises(UsageError, match=r"evicted \d"):
        replies_to(cache.url, ["INCR", "k"])


def test_the_password_may_come_from_the_environment(start_redis, monkeypatch):
    monkeypatch.setenv("REDISCLI_AUTH", "hunter2")
    url = f"redis://127.0.0.1:{start_redis('--requirepass', 'hunter2')}"
    assert replies_to(url, ["INCR", "k"]) == [1]


@pytest.mark.parametrize(
    "lines",
    [
        [b"SET k a", b"CL.THROTTLE k 5 1 60"],
        [b"CL.THROTTLE k 5 1 60", b"RPUSH k a"],
        [b"EVAL return 1 k", b"CL.THROTTLE k 5 1 60"],
        [b"CL.THROTTLE k 5 1 60", b"CL.THROTTLE \xff 5 1 60"],
    ],
)
def test_what_could_crash_redis_cell_is_not_sent(lines):
    confinement = Confinement(b"p:", lambda key: None)
    confinement.outward(lines[0].split())
    with pytest.raises(UsageError, match="redis-cell"):
        confinement.outward(lines[1].split())


def test_a_script_does_not_throttle(cache):
    script = "return redis.call('CL.THROTTLE', KEYS[1], 5, 1, 60)"
    with pytest.raises(UsageError, match=r"a script called CL\.THROTTLE"):
        replies_to(cache.url, ["EVAL", script, "1", "k"])
