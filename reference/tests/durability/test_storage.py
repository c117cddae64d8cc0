import asyncio
import errno
import itertools
from contextlib import suppress
from random import Random

import pytest
from msgspec import msgpack

from redquake_core.host import RealHost
from redquake_reference.engine.config import Config, Fsync
from redquake_reference.server import Server
from redquake_reference.storage import DamageError, Journal
from redquake_reference.storage.records import Changes
from redquake_reference.storage.store import DATA_FILE
from redquake_worlds.net.link import Pipe
from redquake_worlds.sim.disk import SimDisk
from reference.tests.durability.lab import EVERYTHING, contents, lines, simulated

WRITING = ("append", "truncate", "sync", "rename", "remove", "sync_folder")
BOTH = (
    "EVAL \"redis.call('INCR', 'a') redis.call('PUBLISH', 'c', ARGV[1]) redis.call('INCR', 'b')\""
)


def recovered(disk):
    return contents(Server(RealHost(), Config(), disk).engine)


def around_writes(disk, observe):
    def watch(operation):
        def watched(*arguments):
            observe()
            operation(*arguments)

        return watched

    for name in WRITING:
        setattr(disk, name, watch(getattr(disk, name)))


def no_space():
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize("saving", ["PING", "SAVE", "BGSAVE", "BGREWRITEAOF"])
@simulated
async def test_every_type_outlives_a_power_loss(lab, saving):
    await lab.server("s")
    replies = await (await lab.connect("s")).run(f"{EVERYTHING} {saving} | RPUSH list d")
    assert not any(reply.startswith("-") for reply in replies)
    before = lab.data("s")
    lab.lose_power("s")
    await asyncio.sleep(5)
    await lab.start("s")
    assert lab.data("s") == before
    assert len(before) == 17


@pytest.mark.parametrize("policy", Fsync)
@simulated
async def test_a_power_loss_at_any_disk_operation_leaves_a_state_that_was(lab, policy):
    await lab.server("s", appendfsync=policy, rewrite_min_bytes=900)
    disk, call = lab.hosts["s"].disk, await lab.connect("s")
    states, wrecks = [{}], []

    def wreck():
        acknowledged = len(states) - 1
        wrecks.append((acknowledged, disk.after_crash()))
        floor = acknowledged if policy is Fsync.ALWAYS else 0
        wrecks.extend((floor, disk.after_power_loss(Random(seed))) for seed in range(6))

    around_writes(disk, wreck)
    switching = "CONFIG SET appendonly no | CONFIG SET appendonly yes | BGREWRITEAOF | FLUSHDB"
    for line in lines(f"{EVERYTHING} {switching} | SET last 1 | SAVE"):
        await call(line)
        states.append(lab.data("s"))
        wreck()
    assert int((await call.info())["aof_rewrites"]) >= 4
    for floor, wrecked in wrecks:
        assert recovered(wrecked) in states[floor:]


@simulated
async def test_a_power_loss_during_recovery_loses_nothing(lab):
    await lab.server("s")
    await lab.ask("s", "SET k v")
    disk, wrecks = lab.hosts["s"].disk.after_crash(), []
    disk.append(DATA_FILE, b"torn")
    disk.append(f"{DATA_FILE}.new", b"half a rewrite")
    around_writes(disk, lambda: wrecks.extend(disk.after_power_loss(Random(n)) for n in range(6)))
    assert recovered(disk) == lab.data("s")
    assert disk.names() == [DATA_FILE]
    assert wrecks and all(recovered(each) == lab.data("s") for each in wrecks)


@pytest.mark.parametrize("size", [1, 200_000])
@simulated
async def test_no_byte_leaves_before_the_sync(lab, size, monkeypatch):
    await lab.server("s")
    await lab.server("replica", follows="s")
    writer, subscriber, waiter, tracker = [await lab.connect("s") for _ in range(4)]
    await subscriber("SUBSCRIBE c")
    await tracker.run("HELLO 3 | CLIENT TRACKING ON | GET a")
    woken = waiter.send("BLPOP list 0")
    await asyncio.sleep(0.1)
    disk, send, truths = lab.hosts["s"].disk, Pipe.send, []

    def check(pipe, data):
        if asyncio.get_running_loop() is lab.hosts["s"].loop:
            truths.append((disk.after_power_loss(Random(1)), lab.data("s")))
        send(pipe, data)

    monkeypatch.setattr(Pipe, "send", check)
    await writer.run(f"{BOTH} 0 {'x' * size} | RPUSH list {'x' * size} y")
    await woken
    await asyncio.sleep(0.1)
    assert subscriber.messages and tracker.messages and len(truths) >= 6
    for wreck, revealed in truths:
        assert recovered(wreck) == revealed
        assert (0, b"b") in revealed


@simulated
async def test_everysec_has_synced_a_second_later_and_then_rests(lab):
    await lab.server("s", appendfsync=Fsync.EVERYSEC)
    disk, syncs = lab.hosts["s"].disk, []
    disk.before_sync = lambda: syncs.append(None)
    await (await lab.connect("s")).run("INCR n | INCR n")
    assert not syncs
    await asyncio.sleep(1)
    assert all(recovered(disk.after_power_loss(Random(n))) == lab.data("s") for n in range(9))
    await asyncio.sleep(60)
    assert len(syncs) == 1


@simulated
async def test_keys_do_not_expire_during_replay_but_do_afterwards(lab):
    await lab.server("s")
    call = await lab.connect("s")
    await call.run("SET kept 1 PX 500 | SET gone 1 PX 500 | SAVE | INCR kept | INCR gone")
    await call.run("PERSIST kept | SET again 5 PX 10")
    await asyncio.sleep(0.02)
    await call("INCR again")
    lab.crash("s")
    await asyncio.sleep(5)
    await lab.start("s")
    await asyncio.sleep(0.2)
    assert lab.data("s") == {(0, b"kept"): (b"2", None), (0, b"again"): (b"1", None)}


@pytest.mark.parametrize("policy", Fsync)
@simulated
async def test_a_write_that_the_disk_refuses_is_never_acknowledged(lab, policy):
    await lab.server("s", appendfsync=policy)
    await lab.server("replica", follows="s")
    await lab.ask("s", "SET good 1")
    await asyncio.sleep(0.1)
    around_writes(lab.hosts["s"].disk, no_space)
    with pytest.raises(ConnectionError):
        await lab.ask("s", "SET bad 1")
    await asyncio.sleep(0.1)
    assert "cannot be written: No space left" in str(lab.stops["s"])
    assert list(lab.data("replica")) == [(0, b"good")]


@pytest.mark.parametrize("failing", range(12))
@simulated
async def test_one_failure_anywhere_in_a_rewrite_loses_nothing(lab, failing):
    await lab.server("s")
    call, disk, count = await lab.connect("s"), lab.hosts["s"].disk, itertools.count()
    around_writes(disk, lambda: next(count) == failing and no_space())
    acknowledged, replies = 0, []
    with suppress(ConnectionError):
        for line in lines("INCR n | SAVE | INCR n | BGREWRITEAOF | INCR n"):
            replies.append(await call(line))
            acknowledged += line == "INCR n"
    assert "s" in lab.stops or any("No space" in reply for reply in replies) or failing > 9
    for seed in range(6):
        value, _ = recovered(disk.after_power_loss(Random(seed))).get((0, b"n"), (0, None))
        assert int(value) >= acknowledged


@simulated
async def test_switching_settings_between_starts_loses_nothing(lab):
    switches = [True, False, False, True, False, True]
    for count, (appendonly, policy) in enumerate(zip(switches, itertools.cycle(Fsync)), 1):
        await lab.server("s", appendonly=appendonly, appendfsync=policy)
        assert await lab.ask("s", "INCR n") == str(count)
        with pytest.raises(ConnectionError):
            await lab.ask("s", "SHUTDOWN")
        assert lab.stops.pop("s") is None
        lab.lose_power("s")


@simulated
async def test_without_the_log_only_snapshots_are_kept(lab):
    await lab.server("s", appendonly=False)
    call = await lab.connect("s")
    began = int(await call("LASTSAVE"))
    await asyncio.sleep(5)
    assert await call.run("INCR n | BGSAVE | LASTSAVE | INCR n") == [
        "1",
        "+Background saving started",
        str(began + 5),
        "2",
    ]
    with pytest.raises(ConnectionError):
        await call("SHUTDOWN NOSAVE")
    lab.crash("s")
    await lab.start("s")
    await (await lab.connect("s")).run("INCRBY n 10 | CONFIG SET appendonly yes | INCR n")
    assert recovered(lab.hosts["s"].disk.after_power_loss(Random(0)))[0, b"n"] == (b"12", None)


@simulated
async def test_a_log_that_cannot_be_started_is_refused_and_the_data_stays(lab):
    await lab.server("s", appendonly=False)
    around_writes(lab.hosts["s"].disk, no_space)
    _, refusal, value = await (await lab.connect("s")).run("INCR n|CONFIG SET appendonly yes|GET n")
    assert refusal.endswith("No space left on device")
    assert value == '"1"'


@simulated
async def test_a_snapshot_never_splits_a_transaction(lab):
    await lab.server("s", appendonly=False)
    call = await lab.connect("s")
    for line in ("SAVE", "SHUTDOWN", "DEBUG RELOAD"):
        replies = await call.run(f"MULTI | {line} | DISCARD")
        assert replies[1] == "-ERR Command not allowed inside a transaction"
    await call.run("MULTI | INCR a | BGSAVE | INCR b | EXEC")
    assert len(recovered(lab.hosts["s"].disk.after_crash())) == 2


@simulated
async def test_the_log_stays_small(lab):
    await lab.server("s", rewrite_min_bytes=2000)
    call = await lab.connect("s")
    for _ in range(300):
        await call("INCR n")
        assert len(lab.hosts["s"].disk.read(DATA_FILE)) <= 2000


@pytest.mark.parametrize("action", ["LOADAOF", "RELOAD"])
@simulated
async def test_debug_loads_the_file_and_keeps_clients(lab, action):
    server = await lab.server("s")
    call, waiter, subscriber = [await lab.connect("s") for _ in range(3)]
    await subscriber("SUBSCRIBE c")
    await call.run(f"{EVERYTHING} PUBLISH c once | RPUSH queue x | LPOP queue")
    woken = waiter.send("BLPOP queue 0")
    before, old_list = lab.data("s"), server.engine.databases[0].values[b"list"]
    assert await call(f"DEBUG {action}") == "+OK"
    assert lab.data("s") == before
    assert server.engine.databases[0].values[b"list"] is not old_list
    await call("RPUSH queue y")
    assert await woken == [b"queue", b"y"]
    assert len(subscriber.messages) == 1


@simulated
async def test_a_server_without_a_folder_says_so(lab):
    await lab.server("s", disk=False)
    for line in lines("SAVE | BGSAVE | BGREWRITEAOF | DEBUG LOADAOF | CONFIG SET appendonly yes"):
        assert (await lab.ask("s", line)).endswith("no data folder: start it with --dir")


@pytest.mark.parametrize(
    "record",
    [
        b"\xc1",
        [9],
        [0, 99, {}, {}],
        [0, 0, {b"k": [b"x"]}, {}],
        Changes(b"", 1, [(0, 0, [b"NEW"])]),
    ],
)
def test_a_record_that_cannot_be_understood_changes_nothing(record):
    disk = SimDisk()
    Journal(disk, DATA_FILE, 1).replace([msgpack.encode(record)])
    disk.append(DATA_FILE, b"torn")
    before = disk.read(DATA_FILE)
    with pytest.raises(DamageError, match="cannot read"):
        recovered(disk)
    assert disk.read(DATA_FILE) == before
