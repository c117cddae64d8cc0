import asyncio
import contextlib
import threading

import pytest
import redis

import redquake
from chaos.tests.actors import anomalies_in_a_batch, connect, run
from chaos.tests.setups import acquire, release
from chaos.tests.trials import first_anomalies
from chaos.tests.wrong_locks import SCENARIOS, WRONG, PlainDelete, Right, StealsAnExpiredDeadline
from redquake_chaos.execute.setup import Setup
from redquake_chaos.execute.validation import validate
from redquake_core.errors import UsageError
from redquake_core.steps import ClientCrash, Operation, Pause
from redquake_worlds.sim.world import SIM
from testkit.searching import random_stories

EXTEND = Operation(client=0, do="extend")


@pytest.mark.parametrize(
    "lock",
    [
        pytest.param(lock, marks=[pytest.mark.slow] if lock is StealsAnExpiredDeadline else [])
        for lock in WRONG
    ],
)
def test_a_wrong_lock_is_caught(lock):
    assert first_anomalies(Setup(SCENARIOS[lock.__name__], SIM)) == {WRONG[lock]}


def test_the_right_lock_passes():
    assert anomalies_in_a_batch(SCENARIOS["Right"]) == set()


def test_stories_are_scaled_to_the_lease():
    class Long(PlainDelete):
        def acquire(self, blocking):
            return self.redis.set("lock", 1, nx=True, ex=300)

    scenario = redquake.lock_scenario(Long, lease_s=300, faults=["pause"])
    setup = Setup(scenario, SIM)
    for story in random_stories(setup, "1", 50):
        validate(story, setup)
    assert first_anomalies(setup) == {"two-holders"}


class Renewing(Right):
    """It tries again soon after an error."""

    def __init__(self, env):
        self.redis = redis.Redis.from_url(env.url, socket_timeout=0.3)

    def acquire(self, blocking):
        if acquired := super().acquire(blocking):
            self.released = threading.Event()
            threading.Thread(target=self.renew, args=[self.token, self.released]).start()
        return acquired

    def renew(self, token, released):
        script = "return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('EXPIRE', KEYS[1], 2)"
        while not released.wait(0.3):
            with contextlib.suppress(redis.RedisError):
                self.redis.eval(script, 1, "lock", token)

    def release(self):
        self.released.set()
        super().release()


def test_a_sound_lock_that_renews_itself_stays_held():
    scenario = redquake.lock_scenario(Renewing, lease_s=2, stays_held=True, no_means_no=True)
    assert anomalies_in_a_batch(scenario) == set()


def test_a_lock_that_does_not_renew_itself_lapses():
    scenario = redquake.lock_scenario(Right, lease_s=2, stays_held=True)
    assert run(scenario, acquire(0), acquire(1, gap_ms=2100))[1] == ["lapsed"]


def test_renewal_that_nobody_mentioned_is_no_lock_left_behind():
    assert run(redquake.lock_scenario(Renewing, lease_s=2), acquire(0))[1] == []


@pytest.mark.parametrize("extend", ["restarts", "adds"])
def test_extend_keeps_the_lock_and_it_is_still_freed(extend):
    class Adding(Right):
        async def extend(self, seconds):
            pttl = await asyncio.to_thread(self.redis.pttl, "lock")
            await asyncio.to_thread(self.redis.pexpire, "lock", pttl + seconds * 1000)

    factory = Adding if extend == "adds" else lambda env: connect(env).lock("lock", timeout=2)
    steps = [acquire(0), Operation(client=0, do="extend", gap_ms=1000), EXTEND, EXTEND]
    steps += [ClientCrash(host="client-0", gap_ms=100), acquire(1, gap_ms=1500)]
    recording, anomalies = run(redquake.lock_scenario(factory, lease_s=2), *steps)
    ended = [(e.f, e.type) for e in recording.history if e.type in ("ok", "fail")]
    assert ended == [
        ("acquire", "ok"),
        *[("extend", "ok")] * 2,
        ("acquire", "fail"),
        ("acquire", "ok"),
    ]
    assert anomalies == []


def test_an_extend_that_does_nothing_makes_two_holders():
    class Idle(Right):
        def extend(self):
            pass

    steps = [acquire(0), Operation(client=0, do="extend", gap_ms=1000), acquire(1, gap_ms=1500)]
    assert run(redquake.lock_scenario(Idle, lease_s=2), *steps)[1] == ["two-holders"]


def test_a_client_releases_even_after_its_lease():
    steps = [acquire(0), Pause(host="client-0", duration_ms=2500, gap_ms=100), release(0)]
    steps += [acquire(1, gap_ms=2100), acquire(2, gap_ms=1000)]
    assert run(SCENARIOS["PlainDelete"], *steps)[1] == ["two-holders"]
    assert run(SCENARIOS["Right"], *steps)[1] == []


def test_without_pauses_a_client_ends_its_work_in_time():
    steps = [acquire(0), acquire(1, gap_ms=2100), release(0, gap_ms=100), acquire(2, gap_ms=100)]
    assert run(redquake.lock_scenario(PlainDelete, 2, faults=["pause"]), *steps)[1] == [
        "two-holders"
    ]
    assert run(redquake.lock_scenario(PlainDelete, 2, faults=["reset"]), *steps)[1] == []


@pytest.mark.parametrize("factory", [lambda: None, lambda env, name: None, "redis://"])
def test_a_factory_that_cannot_take_env_is_refused(factory):
    with pytest.raises(UsageError, match="give a function that takes `env`"):
        redquake.lock_scenario(factory, lease_s=2)


def test_what_is_no_lock_is_refused():
    with pytest.raises(UsageError, match="gave a Redis, which has no acquire"):
        run(redquake.lock_scenario(connect, lease_s=2), acquire(0))
