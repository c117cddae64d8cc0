"""Shards that are dead, silent or late."""

import asyncio
import errno

import pytest

from redquake_reference.proxy import Placement
from reference.tests.durability.lab import address, simulated
from reference.tests.proxy.rig import TIMEOUT_S, delay_next, key_on, keys_in, owner, start


@simulated
async def test_a_dead_shard_fails_only_its_own_keys_and_halves_nothing(lab):
    client = await start(lab)
    a, b = key_on(lab, "a"), key_on(lab, "b")
    await client(f"MSET {a} 1 {b} 1")
    lab.crash("a")
    await asyncio.sleep(0.1)
    for reply in await client.run(f"GET {a} | MSET {b} 2 {a} 2 | DEL {b} {a} | FLUSHALL"):
        assert reply == "-SHARDDOWN shard a cannot be reached; the command did not run"
    assert await client(f"GET {b}") == '"1"'
    await lab.start("a")
    assert await client(f"GET {a}") == '"1"'


@simulated
async def test_a_part_that_a_shard_refuses_is_not_called_a_failure(lab):
    client = await start(lab)
    await lab.ask("a", "CONFIG SET min-replicas-to-write 1")
    reply = await client(f"MSET {key_on(lab, 'a')} 1 {key_on(lab, 'b')} 1")
    assert reply.startswith("-UNCERTAIN a shard refused its part (NOREPLICAS")


@simulated
async def test_a_late_reply_reaches_nobody(lab):
    client = await start(lab)
    await client("MSET {t}mine mine {t}yours yours")
    shard = lab.hosts[owner(lab, "t")].loop
    shard.pause()
    assert (await client("GET {t}mine")).startswith("-UNCERTAIN")
    yours = (await lab.connect("proxy")).send("GET {t}yours")
    await asyncio.sleep(TIMEOUT_S / 2)
    shard.resume()
    assert await yours == b"yours"


@simulated
async def test_a_long_pipeline_to_a_silent_shard_waits_for_one_timeout(lab):
    client = await start(lab)
    a, b = key_on(lab, "a"), key_on(lab, "b")
    await client(f"GET {a}")
    lab.isolate("a")
    reader, writer = await asyncio.open_connection(*address("proxy"))
    writer.write(f"INCR {a}\r\nINCR {b}\r\n".encode() * 100)
    async with asyncio.timeout(TIMEOUT_S * 1.5):
        replies = [(await reader.readline()).split()[0] for _ in range(200)]
    assert replies[::2] == [b"-UNCERTAIN"] + [b"-SHARDDOWN"] * 99
    assert replies[1::2] == [b":%d" % n for n in range(1, 101)]


@pytest.mark.parametrize("restarts", [False, True])
@simulated
async def test_a_write_that_timed_out_never_lands_on_a_later_one(lab, restarts):
    client = await start(lab, "a")
    delay_next(lab, "SET", 3)
    assert (await client("SET k stale")).startswith("-UNCERTAIN")
    if restarts:
        lab.crash("proxy")
        await lab.start("proxy")
    await lab.ask("proxy", "SET k fresh")
    await asyncio.sleep(3)
    assert await lab.ask("proxy", "GET k") == '"fresh"'


@simulated
async def test_a_blocked_client_learns_that_its_shard_is_silent(lab):
    client = await start(lab, "a")
    reply = asyncio.create_task(client("BLPOP q 0"))
    await asyncio.sleep(5.5)
    lab.isolate("a")
    assert (await asyncio.wait_for(reply, 2 * TIMEOUT_S)).startswith("-UNCERTAIN")


@simulated
async def test_a_watch_that_was_lost_or_never_set_aborts_the_transaction(lab):
    client = await start(lab, "a")
    await client("WATCH k")
    lab.crash("a")
    await lab.start("a")
    assert (await client.run("MULTI | INCR k | EXEC"))[-1] == "nil-array"
    lab.crash("a")
    assert (await client("WATCH k")).startswith("-SHARDDOWN")
    await lab.start("a")
    assert (await client.run("MULTI | INCR k | EXEC"))[-1] == "nil-array"


@pytest.mark.parametrize("eject_after", [0, 2])
@simulated
async def test_a_failed_shard_is_ejected_only_on_request_and_comes_back(lab, eject_after):
    client = await start(lab, placement=Placement.KETAMA, eject_after=eject_after, eject_ms=9000)
    key = key_on(lab, "a")
    await client(f"SET {key} old")
    lab.isolate("a")
    replies = await client.run(f"GET {key} | GET {key} | SET {key} new")
    assert [each.startswith("-") for each in replies] == [True, True, not eject_after]
    assert (key in keys_in(lab, "b") | keys_in(lab, "c")) == bool(eject_after)
    lab.heal()
    await asyncio.sleep(10)
    assert await client(f"GET {key}") == '"old"'


def test_the_client_that_holds_most_is_dropped_when_all_hold_too_much(monkeypatch):
    monkeypatch.setattr("redquake_reference.proxy.holdings.MAX_HELD_BYTES", 10_000)

    @simulated
    async def queue_much(lab):
        greedy, modest = await start(lab, "a"), await lab.connect("proxy")
        await greedy.run("MULTI | SET k " + "x" * 8000)
        assert (await modest.run(f"MULTI | SET k {'x' * 4000} | EXEC"))[-1] == "[+OK]"
        assert not greedy.link.is_open

    queue_much()


@simulated
async def test_a_proxy_whose_disk_fails_in_a_move_stops_and_loses_nothing(lab):
    client = await start(lab, "ab")
    key, disk = key_on(lab, "a"), lab.hosts["proxy"].disk
    delay_next(lab, "DUMP", 0.5)
    await client(f"SET {key} v")
    moving = client.send("PROXY MOVE 0 16383 b")
    await asyncio.sleep(0.2)

    def fail(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    disk.append = fail
    with pytest.raises(ConnectionError):
        await moving
    assert "No space left" in str(lab.stops["proxy"])
    del disk.append
    lab.crash("proxy")
    await lab.start("proxy")
    assert await lab.ask("proxy", f"GET {key}") == '"v"'
