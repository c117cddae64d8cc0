"""Semaphores, caches and limiters, and verdicts that turn on clients being processes."""

import math

import pytest

import redquake
from chaos.tests import own_claims as own
from chaos.tests import separate_processes
from chaos.tests.trials import do
from redquake_chaos.execute.setup import Setup
from redquake_core.chaos import ChaosStory, Settings
from redquake_core.errors import UsageError
from redquake_core.steps import ClientCrash, Pause, Trigger
from redquake_worlds.sim.world import SIM


def outcome(scenario, *steps):
    """Its anomalies, or else its verdict."""
    settings = Settings(clients=scenario.clients)
    run = Setup(scenario, SIM).run(ChaosStory(scenario="", seed=1, settings=settings, steps=steps))
    return ", ".join(run.anomalies) or run.judgement.verdict


def crash_before(command):
    return ClientCrash(host="client-0", trigger=Trigger(command=command))


ALL_ASK = [do(client, "acquire") for client in range(3)]
ONE_CRASHES = [*(do(n, "acquire", 50) for n in range(3)), ClientCrash(host="client-0", gap_ms=50)]


@pytest.mark.parametrize(
    ("factory", "steps", "expected"),
    [
        (own.Semaphore, ALL_ASK, "valid"),
        (own.Semaphore, ALL_ASK[:2], "unknown"),
        (own.Semaphore, ONE_CRASHES, "valid"),
        (own.CountThenAdd, ALL_ASK, "too-many-holders"),
        (own.NeverExpires, ALL_ASK, "valid"),
        (own.NeverExpires, ONE_CRASHES, "never-freed"),
    ],
)
def test_a_semaphore(factory, steps, expected):
    assert outcome(own.semaphore(factory), *steps) == expected


def test_a_semaphore_needs_more_clients_than_permits():
    with pytest.raises(UsageError, match="more than 2 clients"):
        redquake.semaphore_scenario(own.Semaphore, holders=2, lease_s=1, clients=2)


FILLED = [do(1, "write"), do(1, "read", 50)]
REWRITTEN = [*FILLED, do(0, "write", 50)]
NOT_INVALIDATED = [crash_before("DEL"), *REWRITTEN]


@pytest.mark.parametrize(
    ("factory", "steps", "expected"),
    [
        (own.CacheAside, NOT_INVALIDATED, "valid"),
        (own.CacheAside, FILLED, "unknown"),
        (own.WithoutTtl, REWRITTEN, "valid"),
        (own.WithoutTtl, NOT_INVALIDATED, "stays-stale"),
        (own.KeepsItsOwnCopy, REWRITTEN, "stays-stale"),
    ],
)
def test_a_cache(factory, steps, expected):
    assert outcome(own.cache(factory), *steps) == expected


NO_EXPIRY = [crash_before("EXPIRE"), do(0, "request"), do(1, "request 7 times", 50)]


@pytest.mark.parametrize(
    ("factory", "options", "expected"),
    [
        (own.IncrThenExpire, {}, "locked-out"),
        (own.IncrThenExpire, {"recovers_within_s": math.inf}, "valid"),
        (own.ExpiresAtOnce, {}, "valid"),
        (own.RefusalsProlong, {}, "valid"),
        (own.RefusalsProlong, {"recovers_within_s": 4}, "locked-out"),
    ],
)
def test_a_limiter_lets_callers_in_again(factory, options, expected):
    assert outcome(own.limiter(factory, **options), *NO_EXPIRY) == expected


@pytest.mark.parametrize(("within_s", "is_said"), [(30, False), (300, True)])
def test_a_limiters_claim_says_when_real_worlds_do_not_test_it(within_s, is_said):
    text = own.limiter(own.ExpiresAtOnce, recovers_within_s=within_s).claim.text
    assert ("only in the simulation" in text) == is_said


LATE_RELEASE = [
    do(0, "acquire"),
    Pause(host="client-0", duration_ms=2500, gap_ms=50),
    do(0, "release"),
    do(1, "acquire", 2200),
    do(2, "acquire", 500),
]


@pytest.mark.parametrize(
    ("name", "steps", "expected"),
    [
        ("cache", [do(0, "read"), do(1, "write", 50), do(0, "read", 50)], "not-linearizable"),
        ("guarded_by_a_dict", ALL_ASK, "two-holders"),
        ("named_at_import", LATE_RELEASE, "valid"),
        ("token_in_a_thread_local", LATE_RELEASE, "valid"),
    ],
)
def test_clients_share_no_memory(name, steps, expected):
    assert outcome(getattr(separate_processes, name), *steps) == expected
