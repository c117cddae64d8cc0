"""The asyncio client, against three simulated nodes."""

import asyncio

import pytest

from redquake_core.errors import UsageError
from redquake_core.steps import EVERY_NODE, Crash, Delay, DropReply, Partition, Pause, Trigger
from redquake_reference.locks.client.asynchronous import AsyncLockClient, LockState
from redquake_reference.locks.client.errors import (
    LockError,
    LockLost,
    NotAcquired,
    OutcomeUnknown,
    Unavailable,
)


def without_leader(sim, duration_ms):
    for node in sim.addresses:
        sim.inject(Partition(host=node, peers=(EVERY_NODE,), duration_ms=duration_ms))


async def test_a_block_holds_the_lock_and_nests(sim):
    locks = sim.client()
    async with locks.lock("jöb", 5) as outer, locks.lock("jöb", 5) as inner:
        assert (outer.token, outer.depth, inner.token, inner.depth) == (1, 1, 1, 2)
        assert outer.is_held
        with pytest.raises(NotAcquired):
            await sim.client().acquire("jöb", 5, wait_s=0.5)
    assert not outer.is_held
    assert await locks.read("jöb") == LockState(None, 0, 0, last_token=1)


async def test_tasks_that_share_a_client_exclude_each_other(sim):
    locks, inside = sim.client(), []

    async def work():
        async with locks.lock("job", 5) as grant:
            inside.append(grant.token)
            await asyncio.sleep(0.1)
            assert inside.pop() == grant.token
            return grant.token

    assert sorted(await asyncio.gather(*(work() for _ in range(200)))) == [*range(1, 201)]


async def test_a_grant_is_released_once(sim):
    locks = sim.client()
    await locks.acquire("job", 5)
    inner = await locks.acquire("job", 5)
    assert await locks.release(inner) == 1
    with pytest.raises(LockLost, match="has been released"):
        await locks.release(inner)


async def test_a_block_that_outstays_its_lease_is_told_unless_it_has_an_error_of_its_own(sim):
    locks = sim.client()
    with pytest.raises(LockLost):
        async with locks.lock("job", 1) as grant:
            await asyncio.sleep(1.1)
            assert not grant.is_held
    with pytest.raises(ZeroDivisionError):
        async with locks.lock("job", 1):
            await asyncio.sleep(1.1)
            raise ZeroDivisionError


async def test_it_keeps_its_session_alive_through_the_loss_of_its_node(sim):
    locks = sim.client(session_ttl_s=4)
    grant = await locks.acquire("job", 10)
    await locks.extend(grant, 100)
    sim.inject(Pause(host="leader", duration_ms=100_000))
    await asyncio.sleep(60)
    assert grant.is_held
    assert (await locks.read("job")).token == grant.token
    await locks.close()
    assert (await sim.client().read("job")).token is None


async def test_a_paused_client_loses_its_locks_and_then_gets_a_new_session(sim):
    locks = sim.client(session_ttl_s=2)
    grant = await locks.acquire("job", 100)
    sim.inject(Pause(host="client-0", duration_ms=3000))
    await asyncio.sleep(0)
    assert not grant.is_held
    assert (await locks.acquire("job", 100)).token == 2
    with pytest.raises(LockLost):
        await locks.extend(grant, 100)


@pytest.mark.parametrize("then", ["silence", "reset"])
async def test_a_lost_reply_is_fetched_from_another_node(sim, then):
    locks = sim.client()
    for command in ("LOCK.ACQUIRE", "LOCK.RELEASE"):
        sim.inject(DropReply(host="client-0", trigger=Trigger(command=command), then=then))
    await locks.acquire("job", 60)
    assert await locks.release(await locks.acquire("job", 60)) == 1
    assert sim.struck["drop-reply"] == 2


async def test_a_waiter_keeps_its_place_when_its_node_dies_and_gets_a_whole_lease(sim):
    node = sim.followers[0]
    await sim.client().acquire("job", 20)
    first = asyncio.create_task(sim.client(node).acquire("job", 2))
    await asyncio.sleep(1)
    second = asyncio.create_task(sim.client().acquire("job", 2))
    await asyncio.sleep(10)
    sim.inject(Crash(host=node, duration_ms=60_000))
    grant = await first
    assert grant.token == 2
    assert grant.deadline_s > asyncio.get_running_loop().time() + 1.9
    assert (await second).token == 3
    assert not grant.is_held


async def test_a_long_wait_outlasts_a_dead_connection(sim):
    await sim.client().acquire("job", 200)
    sim.inject(DropReply(host="client-0", trigger=Trigger(command="LOCK.ACQUIRE")))
    assert (await sim.client().acquire("job", 5)).is_held
    assert sim.now_s < 201
    assert sim.sent["LOCK.ACQUIRE"] == 3


async def test_a_wait_without_end_still_gives_up_on_a_service_that_is_gone(sim):
    await sim.client().acquire("job", 200)
    waiting = asyncio.create_task(sim.client(timeout_s=5).acquire("job", 5))
    await asyncio.sleep(30)
    sim.inject(Crash(host="node-1", also=("node-2", "node-3"), duration_ms=60_000))
    with pytest.raises(OutcomeUnknown):
        await waiting
    assert 33 < sim.now_s < 36


async def test_a_cancelled_wait_leaves_the_queue(sim):
    await sim.client().acquire("job", 20)
    locks = sim.client()
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(locks.acquire("job", 5), 1)
    await asyncio.sleep(0.1)
    assert (await locks.read("job")).waiters == 0


async def test_an_acquire_of_unknown_outcome_never_takes_the_lock_later(sim):
    locks = sim.client(timeout_s=1)
    sim.inject(Delay(host="client-0", trigger=Trigger(command="LOCK.ACQUIRE"), duration_ms=3000))
    with pytest.raises(OutcomeUnknown):
        await locks.acquire("job", 60, wait_s=0)
    await asyncio.sleep(5)
    assert (await locks.read("job")).last_token == 0


@pytest.mark.parametrize("timeout_s", [1.5, 2, 2.5, 3])
async def test_the_last_live_node_says_why_the_service_is_unavailable(sim, timeout_s):
    locks = sim.client(timeout_s=timeout_s)
    await locks.read("job")
    for node in sim.followers:
        sim.inject(Crash(host=node, duration_ms=20_000))
    await asyncio.sleep(3)
    with pytest.raises(Unavailable, match="TRYAGAIN"):
        await locks.read("job")


async def test_without_a_leader_a_request_surely_has_no_effect(sim):
    locks = sim.client(timeout_s=2)
    grant = await locks.acquire("job", 60)
    without_leader(sim, 8000)
    await asyncio.sleep(3)
    with pytest.raises(Unavailable, match="TRYAGAIN"):
        await locks.release(grant)
    assert (await locks.read("job", sync=False)).token == 1
    await asyncio.sleep(6)
    assert await locks.release(grant) == 0


@pytest.mark.parametrize(
    "misuse",
    [
        lambda locks: locks.acquire("job", 0),
        lambda locks: locks.acquire("job", float("nan")),
        lambda locks: locks.acquire("job", 1, wait_s=-1),
        lambda locks: locks.acquire("", 1),
        lambda locks: locks.acquire("n" * 100_000, 1),
        lambda locks: locks.read("n" * 100_000),
    ],
)
async def test_bad_arguments_are_named(sim, misuse):
    with pytest.raises(UsageError, match="must"):
        await misuse(sim.client())


@pytest.mark.parametrize("url", ["localhost", "http://a:1", "a:b", "redis://:secret@a:1", ""])
def test_a_bad_address_is_named_without_its_password(url):
    with pytest.raises(UsageError, match="is not an address") as raised:
        AsyncLockClient(url)
    assert "secret" not in str(raised.value)


async def test_many_waits_time_out_together(sim):
    await sim.client().acquire("job", 20)
    locks = sim.client()
    waits = (locks.acquire("job", 5, wait_s=1) for _ in range(300))
    assert set(map(type, await asyncio.gather(*waits, return_exceptions=True))) == {NotAcquired}
    assert sim.now_s < 1.5


async def test_closing_ends_a_wait_for_good(sim):
    await sim.client().acquire("job", 20)
    async with sim.client() as locks:
        waiting = asyncio.create_task(locks.acquire("job", 5))
        await asyncio.sleep(1)
    with pytest.raises(LockError, match="closed"):
        await waiting
    assert (await sim.client().read("job")).waiters == 0
