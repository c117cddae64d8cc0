"""The service's promises, over RESP, on three simulated nodes."""

import asyncio

import pytest

from redquake_core.steps import EVERY_NODE, ClockJump, Crash, Partition, Pause, PowerLoss, Trigger
from redquake_reference.wire import encode_command
from redquake_worlds.sim.disk import SimDisk

ALL = {"host": "node-1", "also": ("node-2", "node-3")}


def fields(reply):
    return {key.decode(): value for key, value in zip(reply[::2], reply[1::2], strict=True)}


def isolated(node, duration_ms=60_000, **options):
    return Partition(host=node, peers=(EVERY_NODE,), duration_ms=duration_ms, **options)


async def read(sim, node, mode="SYNC"):
    return fields(await sim.say(node, f"LOCK.READ job {mode}"))


async def fill_the_log(sim, session):
    for _ in range(30):
        await sim.say(sim.leader, f"SESSION.KEEP {session}")


async def test_any_node_takes_any_request(sim):
    session = await sim.session()
    one, other = sim.followers
    granted = fields(await sim.say(one, f"lock.acquire {session} job 5000"))
    assert granted == {"token": 1, "depth": 1, "waited-ms": 0, "safe-ms": 5000}
    held = {"token": 1, "session": session.encode(), "depth": 1, "waiters": 0, "last-token": 1}
    assert await read(sim, other) == held
    assert await sim.say(other, f"LOCK.RELEASE {session} job 1") == 0
    assert (await read(sim, one))["token"] is None


async def test_waiters_on_all_nodes_are_served_in_order_and_send_nothing_meanwhile(sim):
    sessions = [await sim.session() for _ in range(7)]
    await sim.say(sim.leader, f"LOCK.ACQUIRE {sessions[0]} job 20000")

    async def wait(place):
        await asyncio.sleep(place / 10)
        node, asked_s = f"node-{place % 3 + 1}", sim.now_s
        got = fields(await sim.say(node, f"LOCK.ACQUIRE {sessions[place]} job 1000 WAIT 50000"))
        assert sim.now_s + 0.9 < asked_s + got["safe-ms"] / 1000 <= sim.now_s + 1
        await sim.say(node, f"LOCK.RELEASE {sessions[place]} job {got['token']}")
        return got["token"]

    assert await asyncio.gather(*map(wait, range(1, 7))) == [2, 3, 4, 5, 6, 7]
    assert 20 < sim.now_s < 20.2
    assert (sim.sent["LOCK.ACQUIRE"], sim.sent["RAFT.PROPOSE"]) == (7, 4 * 3)


async def test_a_wait_times_out(sim):
    await sim.say(sim.leader, f"LOCK.ACQUIRE {await sim.session()} job 20000")
    assert await sim.say("node-1", f"LOCK.ACQUIRE {await sim.session()} job 1 WAIT 3000") is None
    assert 3 < sim.now_s < 3.1


@pytest.mark.parametrize(("option", "waiters"), [("", 0), ("ID 1", 1)])
async def test_a_waiter_that_hangs_up_keeps_its_place_only_with_an_id(sim, option, waiters):
    await sim.say(sim.leader, f"LOCK.ACQUIRE {await sim.session()} job 20000")
    link = await sim.link(sim.followers[0])
    link.send(*f"LOCK.ACQUIRE {await sim.session()} job 1000 WAIT 9000 {option}".encode().split())
    await asyncio.sleep(0.1)
    assert (await read(sim, sim.leader))["waiters"] == 1
    link.close()
    await asyncio.sleep(0.1)
    assert (await read(sim, sim.leader))["waiters"] == waiters


async def test_locks_and_waits_end_with_their_session(sim):
    holder, waiter = await sim.session(ttl_ms=2000), await sim.session(ttl_ms=1000)
    await sim.say(sim.leader, f"LOCK.ACQUIRE {holder} job 50000")
    assert await sim.say("node-2", f"LOCK.ACQUIRE {waiter} job 1 WAIT 50000") == "NOSESSION"
    await asyncio.sleep(1.1)
    assert (await read(sim, "node-3"))["token"] is None


@pytest.mark.parametrize(
    "fault",
    [
        ClockJump(**ALL, by_ms=60_000),
        ClockJump(**ALL, by_ms=-60_000),
        Pause(host="leader", duration_ms=3000),
        Pause(**ALL, duration_ms=3000),
        Crash(host="leader", duration_ms=100),
        PowerLoss(**ALL, duration_ms=10),
        isolated("leader", 2000),
    ],
    ids=lambda fault: fault.kind,
)
async def test_no_fault_ends_a_lease_early_or_keeps_it_for_ever(sim, fault):
    holder, waiter = await sim.session(), await sim.session()
    asked_s = sim.now_s
    await sim.say(sim.leader, f"LOCK.ACQUIRE {holder} job 6000")
    await fill_the_log(sim, holder)
    sim.inject(fault)
    await asyncio.sleep(4)
    assert await sim.say("node-1", f"LOCK.ACQUIRE {waiter} job 1 WAIT 20000") is not None
    assert 6 < sim.now_s - asked_s < 7


async def test_a_session_outlasts_a_time_without_a_leader(sim):
    session = await sim.session(ttl_ms=3000)
    for node in sim.addresses:
        sim.inject(isolated(node, 2500 + 3000))
    sim.inject(Crash(host="leader", duration_ms=10))
    await asyncio.sleep(7.5)
    assert await sim.say("node-1", f"SESSION.KEEP {session}") == 3000


async def test_a_repeat_takes_effect_once_across_leaders_snapshots_and_restarts(sim):
    session = await sim.session()
    request = f"LOCK.ACQUIRE {session} job 50000 ID 7"
    first = await sim.say(sim.leader, request)
    await fill_the_log(sim, session)
    for fault in (Crash(host="leader", duration_ms=2000), PowerLoss(**ALL, duration_ms=10)):
        sim.inject(fault)
        await asyncio.sleep(3)
        for node in sim.addresses:
            assert await sim.say(node, request) == first
    assert (await read(sim, sim.leader))["depth"] == 1
    assert len(sim.leaders) == 3


async def test_a_write_that_a_dead_leader_swallowed_is_made_once_by_the_next(sim):
    session, follower = await sim.session(), sim.followers[0]
    sim.inject(PowerLoss(host="leader", duration_ms=9000, trigger=Trigger(command="RAFT.PROPOSE")))
    assert fields(await sim.say(follower, f"LOCK.ACQUIRE {session} job 9000"))["depth"] == 1
    assert (len(sim.leaders), (await read(sim, follower))["depth"]) == (2, 1)


async def test_a_node_cut_off_says_unknown_and_then_that_it_did_nothing(sim):
    session, old = await sim.session(), sim.leader
    sim.inject(isolated(old, 6000))
    assert await sim.say(old, f"LOCK.ACQUIRE {session} job 9000") == "UNKNOWN"
    assert await sim.say(old, f"LOCK.ACQUIRE {session} other 9000") == "TRYAGAIN"
    assert await sim.say(old, "LOCK.READ job") == "TRYAGAIN"
    await asyncio.sleep(8)
    assert (await read(sim, old))["last-token"] == 0


async def test_a_waiter_is_sent_on_when_its_node_is_cut_off(sim):
    await sim.say(sim.leader, f"LOCK.ACQUIRE {await sim.session()} job 20000")
    node, waiter = sim.followers[0], await sim.session()
    sim.inject(isolated(node, trigger=Trigger(command="RAFT.HEARTBEAT", skip=2)))
    assert await sim.say(node, f"LOCK.ACQUIRE {waiter} job 1 WAIT 50000 ID 1") == "UNKNOWN"
    assert sim.now_s < 4


async def test_a_local_read_may_be_old_and_the_node_catches_up_by_snapshot(sim):
    session, behind = await sim.session(), sim.followers[0]
    sim.inject(Crash(host=behind, duration_ms=500))
    sim.inject(isolated(behind, 2000))
    await sim.say(sim.leader, f"LOCK.ACQUIRE {session} job 9000")
    await fill_the_log(sim, session)
    await asyncio.sleep(1)
    assert (await read(sim, behind, "LOCAL"))["token"] is None
    await asyncio.sleep(2)
    assert (await read(sim, behind, "LOCAL"))["token"] == 1
    assert sim.sent["RAFT.INSTALL"]


async def test_a_node_whose_disk_fails_vouches_for_nothing_more(sim, monkeypatch):
    session = await sim.session()

    def fail(disk, name):
        raise OSError("no space left")

    monkeypatch.setattr(SimDisk, "sync", fail)
    sim.sent.clear()
    with pytest.raises(ConnectionError):
        await sim.say(sim.leader, f"LOCK.ACQUIRE {session} job 9000")
    assert sim.sent["RAFT.APPEND"] == 0
    assert "no space left" in sim.deaths.pop()


async def test_an_idle_system_sends_little(sim):
    sim.sent.clear()
    await asyncio.sleep(10)
    assert sim.sent.total() < 25 * 10


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("GET k", "unknown command 'GET'; this is a lock service, see LOCK.HELP"),
        ("SESSION.OPEN", "wrong number of arguments; usage: SESSION.OPEN ttl-ms"),
        ("SESSION.OPEN 1000 1", "wrong number of arguments"),
        ("SESSION.OPEN 5", "ttl-ms must be a whole number from 100 to 86400000, not '5'"),
        ("LOCK.ACQUIRE s job 1.5", "lease-ms must be a whole number from 1 to"),
        ("LOCK.ACQUIRE s job 1 WAIT -1", "wait-ms must be"),
        ("LOCK.ACQUIRE s job 1 ID 0", "request-id must be"),
        ("LOCK.ACQUIRE s job 1 ID 1 ID 2", "ID takes one value, once"),
        ("LOCK.ACQUIRE s job 1 wait", "WAIT takes one value, once"),
        ("LOCK.ACQUIRE s job 1 NX", "unknown option 'NX'"),
        ("LOCK.RELEASE s job " + "9" * 5000, "token must be"),
        ("LOCK.READ " + "n" * 257, "name must have 1 to 256 bytes, not 257"),
        ("LOCK.READ job FAST", "mode must be SYNC or LOCAL, not 'FAST'"),
        ("RAFT.APPEND x", "unknown command"),
        ("RAFT.HELLO wrong 1", "only this system's own nodes may send that"),
    ],
    ids=lambda text: text[:30],
)
async def test_bad_input_is_named(sim, line, message):
    error = await (await sim.link("node-1")).call(*line.encode().split())
    assert error.message.startswith(f"ERR {message}")


@pytest.mark.parametrize(
    ("data", "reply"),
    [
        (b"PING\r\n*1\r\n:1\r\n", b"+PONG\r\n-ERR Protocol error: expected '$', got ':'\r\n"),
        (b"PING " + bytes(20_000), b"-ERR a request may have at most 16384 bytes\r\n"),
        (b"QUIT\r\nPING\r\n", b"+OK\r\n"),
        (encode_command([b"PING"]) * 10_000 + b"QUIT\r\n", b"+PONG\r\n" * 10_000 + b"+OK\r\n"),
    ],
    ids=["not RESP", "too long", "quit", "long pipeline"],
)
async def test_a_connection_ends_after_its_replies(sim, data, reply):
    reader, writer = await asyncio.open_connection(*sim.addresses["node-1"])
    writer.write(data)
    assert await reader.read() == reply


async def test_a_web_pages_request_is_not_obeyed(sim):
    reader, writer = await asyncio.open_connection(*sim.addresses["node-1"])
    writer.write(b"POST / HTTP/1.1\r\nHost: localhost\r\n\r\nSESSION.OPEN 9000\r\n")
    assert (await reader.read()).count(b"\n") == 1


async def test_a_person_can_look_around(sim):
    node = sim.followers[0]
    assert await sim.say(node, "ROLE") == [b"follower", 1, [sim.leader.encode(), 7000]]
    assert len(await sim.say(node, "NODES")) == 3
    assert b"role:leader\r\n" in await sim.say(sim.leader, "INFO raft")
    assert b"LOCK.CANCEL session request-id" in await sim.say(node, "HELP")
