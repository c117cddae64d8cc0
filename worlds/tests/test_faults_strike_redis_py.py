"""Each fault strikes an unmodified `redis.asyncio` client, between two commands of one task."""

import asyncio
import gc

import pytest
import redis.asyncio
from redis.exceptions import ConnectionError as RedisConnectionError
from redis.exceptions import TimeoutError as RedisTimeoutError

from redquake_core.steps import ClientCrash, Delay, DropReply, Partition, Pause, Reset, Trigger
from worlds.tests.harness import Rig

BEFORE_INCR = Trigger(when="before", command="INCRBY")
AFTER_INCR = Trigger(when="after", command="INCRBY")


def connect(rig, timeout_s=10):
    host, port = rig.address
    return redis.asyncio.Redis.from_url(f"redis://{host}:{port}", socket_timeout=timeout_s)


def set_then_incr(fault, timeout_s=10):
    """Give what the client got and when, and the counter as others see it at 0.5 s and at 30 s."""
    rig = Rig()

    async def victim():
        client = connect(rig, timeout_s)
        await client.set("n", 1)
        try:
            got = await client.incr("n")
        except (RedisConnectionError, RedisTimeoutError) as error:
            got = type(error)
        return got, round(rig.now_ms / 1000)

    async def witness():
        client = connect(rig)
        await asyncio.sleep(0.5)
        early = await client.get("n")
        await asyncio.sleep(30)
        return int(early), int(await client.get("n"))

    seen = rig.run(victim, witness, faults=[fault] if fault else [])
    assert rig.began == ([fault.kind] if fault else [])
    return tuple(seen)


def test_without_a_fault():
    assert set_then_incr(None) == ((2, 0), (2, 2))


@pytest.mark.parametrize(
    ("fault", "client_got", "others_saw"),
    [
        (Pause(host="client-0", trigger=BEFORE_INCR, duration_ms=3000), (2, 3), (1, 2)),
        (Pause(host="client-0", trigger=AFTER_INCR, duration_ms=3000), (2, 3), (2, 2)),
        (ClientCrash(host="client-0", trigger=BEFORE_INCR), None, (1, 1)),
        (ClientCrash(host="client-0", trigger=AFTER_INCR), None, (2, 2)),
        (Delay(host="client-0", trigger=BEFORE_INCR, duration_ms=3000), (2, 3), (1, 2)),
        (Delay(host="client-0", trigger=BEFORE_INCR, duration_ms=3000, split_at=7), (2, 3), (1, 2)),
        (Delay(host="client-0", trigger=AFTER_INCR, duration_ms=3000), (2, 3), (2, 2)),
        (Delay(host="client-0", trigger=AFTER_INCR, duration_ms=3000, split_at=99), (2, 3), (2, 2)),
        (Partition(host="client-0", trigger=BEFORE_INCR, duration_ms=3000), (2, 3), (1, 2)),
        (
            Partition(host="client-0", trigger=BEFORE_INCR, duration_ms=3000, direction="outbound"),
            (2, 3),
            (1, 2),
        ),
        (
            Partition(host="client-0", trigger=BEFORE_INCR, duration_ms=3000, direction="inbound"),
            (2, 3),
            (2, 2),
        ),
        (
            Partition(host="client-0", trigger=BEFORE_INCR, duration_ms=3000, peers=("client-1",)),
            (2, 0),
            (2, 2),
        ),
        (DropReply(host="client-0", trigger=BEFORE_INCR), (RedisTimeoutError, 10), (2, 2)),
        (
            DropReply(host="client-0", trigger=BEFORE_INCR, then="reset"),
            (RedisConnectionError, 0),
            (2, 2),
        ),
        (Reset(host="client-0", trigger=BEFORE_INCR), (RedisConnectionError, 0), (1, 1)),
    ],
    ids=lambda value: getattr(value, "kind", ""),
)
def test_a_fault_strikes_between_two_commands(fault, client_got, others_saw):
    assert set_then_incr(fault) == (client_got, others_saw)


def test_held_bytes_arrive_after_the_client_gave_up():
    cut = Partition(host="client-0", trigger=BEFORE_INCR, duration_ms=3000)
    assert set_then_incr(cut, timeout_s=1) == ((RedisTimeoutError, 1), (1, 2))


def test_a_paused_server_answers_nobody():
    assert set_then_incr(Pause(host="server", trigger=BEFORE_INCR, duration_ms=3000))[0] == (2, 3)


def test_a_trigger_can_let_commands_pass():
    rig = Rig()

    async def count():
        client = connect(rig)
        while True:
            await client.incr("n")

    async def read():
        await asyncio.sleep(1)
        return await connect(rig).get("n")

    crash = ClientCrash(host="client-0", trigger=Trigger(command="incrby", skip=3))
    assert rig.run(count, read, faults=[crash])[1] == b"3"


@pytest.mark.parametrize(
    ("fault", "others_saw"),
    [
        (Pause(host="client-0", trigger=Trigger(command="PING"), duration_ms=3000), [b"1", b"2"]),
        (Pause(host="client-0", trigger=Trigger(command="APPEND"), duration_ms=3000), [b"1", None]),
        (Delay(host="client-0", trigger=Trigger(command="APPEND"), duration_ms=3000), [b"1", None]),
        (ClientCrash(host="client-0", trigger=Trigger(command="APPEND")), [b"1", None]),
    ],
)
def test_a_pipeline_tears_only_where_a_fault_strikes(fault, others_saw):
    rig = Rig()

    async def write():
        await connect(rig).pipeline(transaction=False).set("a", 1).append("b", 2).execute()

    async def read():
        await asyncio.sleep(1)
        return await connect(rig).mget("a", "b")

    assert rig.run(write, read, faults=[fault])[1] == others_saw


def test_a_crashed_client_cleans_nothing_up():
    rig = Rig()
    cleaned_up_at = []

    async def holder():
        client = connect(rig)
        await client.set("lock", "mine")
        try:
            await client.incr("n")
        finally:
            cleaned_up_at.append(rig.now_ms)
            await client.delete("lock")

    async def read():
        await asyncio.sleep(1)
        gc.collect()
        await asyncio.sleep(1)
        return await connect(rig).get("lock")

    crash = ClientCrash(host="client-0", trigger=BEFORE_INCR)
    assert rig.run(holder, read, faults=[crash], seconds=60)[1] == b"mine"
    assert cleaned_up_at == [60_000]  # only as the world is taken apart
    assert ("client-0", "DEL") not in rig.commands
