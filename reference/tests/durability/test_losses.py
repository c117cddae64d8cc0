"""The ways in which Redis loses writes, on our nodes. test_losses_on_redis.py has the originals."""

import asyncio

import pytest

from reference.tests.durability.lab import simulated
from reference.tests.durability.test_sentinel import SENTINELS, assert_settled, believed, start_set
from testkit.versions import versions


async def listen(lab, name):
    """Gives a function that lists the events which the sentinel has published since."""
    listener = await lab.connect(name)
    await listener("PSUBSCRIBE *")
    return lambda: [message[2].decode() for message in listener.messages]


async def until(condition):
    while not condition():
        await asyncio.sleep(0.01)


@pytest.mark.parametrize("is_clean", [True, False])
@pytest.mark.parametrize("appendonly", [True, False])
@simulated
async def test_a_replica_takes_its_offset_from_a_snapshot_and_never_from_a_log(
    lab, appendonly, is_clean
):
    await lab.server("p")
    await lab.server("r", follows="p", appendonly=appendonly)
    call = await lab.connect("p")
    await call.run("INCR n | WAIT 1 0")
    await lab.ask("r", "SAVE")
    await call.run("INCR n | WAIT 1 0")
    lab.crash("p")
    if is_clean:
        (await lab.connect("r")).link.send(b"SHUTDOWN")
        await until(lambda: lab.stops)
    lab.crash("r")
    await lab.start("r")
    kept = 2 if appendonly or is_clean else 1
    assert await lab.ask("r", "GET n") == f'"{kept}"'
    assert (await lab.info("r"))["slave_repl_offset"] == str(0 if appendonly else kept)


@simulated
async def test_a_stale_replica_outranks_a_restarted_one(lab):
    await start_set(lab)
    await (await lab.connect("p")).run("SET old v | WAIT 2 0")
    lab.network.cut(lambda sender, receiver: {sender, receiver} == {"p", "b"})
    assert await (await lab.connect("p")).run("SET k v | WAIT 1 0") == ["+OK", "1"]
    lab.crash("p")
    lab.crash("a")
    await lab.start("a")
    assert await lab.ask("a", "GET k") == '"v"'
    await asyncio.sleep(6)
    assert (believed(lab), await lab.ask("a", "GET k")) == ({"b"}, "nil")


@simulated
async def test_a_replica_is_chosen_by_its_last_report(lab):
    await start_set(lab, down_after_ms=200, info_period_ms=1000, alert_period_ms=100)
    loser, winner = sorted("ab", key=lambda name: lab.nodes[name].engine.run_id, reverse=True)
    await asyncio.sleep(0.2)  # all have just reported
    lab.network.cut(lambda sender, receiver: {sender, receiver} == {"p", winner})
    lab.network.cut(lambda sender, receiver: "p" in (sender, receiver) and sender[0] == "s")
    assert await (await lab.connect("p")).run("SET k v | WAIT 1 0") == ["+OK", "1"]
    await asyncio.sleep(3)
    assert (believed(lab), await lab.ask(loser, "GET k")) == ({winner}, "nil")


@simulated
async def test_a_failover_goes_on_when_the_primary_returns_and_its_writes_are_lost(lab):
    await start_set(lab, quorum=1, failover_timeout_ms=10_000)
    events = await listen(lab, "s1")
    lab.crash("s3")
    for name in ("p", "s2"):
        lab.hosts[name].loop.pause()
    await until(lambda: "+try-failover" in events())
    lab.hosts["p"].loop.resume()
    await until(lambda: "-odown" in events())
    lab.hosts["s2"].loop.resume()
    await until(lambda: "+switch-master" in events())
    await asyncio.sleep(1)
    assert await lab.ask("p", "SET lost 1") == "+OK"
    await lab.start("s3")
    await asyncio.sleep(15)
    assert (assert_settled(lab) != "p", lab.data("p")) == (True, {})


@pytest.mark.parametrize(
    ("pause_s", "jump_ms", "tilts"),
    [(1, 0, False), (3.5, 0, True), (0, 1500, False), (0, 2100, True), (0, -100, True)],
)
@simulated
async def test_a_long_stall_or_a_jump_of_the_clock_holds_a_failover_back(
    lab, pause_s, jump_ms, tilts
):
    await start_set(lab)
    for name in SENTINELS:
        lab.hosts[name].loop.pause()
        lab.hosts[name].clock_ahead_ms += jump_ms
    await asyncio.sleep(pause_s)
    for name in SENTINELS:
        lab.hosts[name].loop.resume()
    lab.crash("p")
    await asyncio.sleep(4.9)
    assert (await lab.info("s1"))["sentinel_tilt"] == str(int(tilts))
    assert (believed(lab) == {"p"}) == tilts
    await asyncio.sleep(10)
    assert believed(lab) != {"p"}


@simulated
async def test_a_sentinel_in_tilt_votes_but_sees_no_primary_down(lab):
    await start_set(lab, quorum=4)
    lab.crash("p")
    await asyncio.sleep(4)
    question = "SENTINEL IS-MASTER-DOWN-BY-ADDR p 7000"
    assert await lab.ask("s1", f"{question} 0 *") == '[1 "*" 0]'
    lab.hosts["s1"].clock_ahead_ms += 5000
    assert await lab.ask("s1", f"{question} 7 other") == '[0 "other" 7]'


@simulated
async def test_a_short_jump_of_the_clock_shortens_a_sentinels_patience(lab):
    await start_set(lab, down_after_ms=3000)
    lab.crash("p")
    await asyncio.sleep(1.5)
    lab.hosts["s1"].clock_ahead_ms += 1900
    await asyncio.sleep(1)
    watches = [lab.nodes[name].watches["main"] for name in SENTINELS]
    assert [each.primary.down_since_s is not None for each in watches] == [True, False, False]


def counts_after_stall(profile):
    """What WAIT 1 gives after each, when the replica stalled before another client's write."""
    return {"GET k": "1" if profile.is_among("7.2") else "0", "PUBLISH c x": "0", "woken": "1"}


@versions("7.0")
@simulated
async def test_what_wait_covers(lab, profile):
    await lab.server("p", profile=profile)
    await lab.server("r", follows="p", profile=profile)
    writer, woken = await lab.connect("p"), await lab.connect("p")
    await writer.run("SET k v | WAIT 1 0")
    popped = woken.send("BLPOP list 0")
    await asyncio.sleep(0.1)
    lab.isolate("r")
    await writer("RPUSH list x")
    await popped
    counts = {"woken": await woken("WAIT 1 10")}
    for line in ("GET k", "PUBLISH c x"):
        _, counts[line] = await (await lab.connect("p")).run(f"{line} | WAIT 1 10")
    assert counts == counts_after_stall(profile)
