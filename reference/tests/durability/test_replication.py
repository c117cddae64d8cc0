import asyncio
from contextlib import suppress

import pytest

from redquake_reference.engine.config import Fsync
from reference.tests.durability.lab import EVERYTHING, lines, simulated
from reference.tests.test_effects import COMMANDS
from reference.tests.test_functions import LIBRARY, one

READONLY = "-READONLY You can't write against a read only replica."
NOREPLICAS = "-NOREPLICAS Not enough good replicas to write."


async def primary_with(lab, *replicas, **settings):
    await lab.server("p", **settings)
    for name in replicas:
        await lab.server(name, follows="p", **settings)
    await asyncio.sleep(0.1)
    return await lab.connect("p")


async def syncs(lab, name):
    info = await lab.info(name)
    return int(info["sync_full"]), int(info["sync_partial_ok"])


@pytest.mark.parametrize("disk", [True, False])
@simulated
async def test_a_snapshot_and_then_effects_reach_a_chain_of_replicas(lab, disk):
    call = await primary_with(lab, disk=disk)
    await call.run(f"{EVERYTHING} SETRANGE large 3000000 x")
    await lab.server("r", disk=disk)
    assert await (await lab.connect("r")).run("SET own 1 | REPLICAOF p 7000") == ["+OK", "+OK"]
    await lab.server("rr", follows="r", disk=disk)
    await asyncio.sleep(1)
    assert lab.data("p") == lab.data("r") == lab.data("rr")
    lab.hosts["r"].clock_ahead_ms = 10**6
    await call("FLUSHALL")
    await call.run(EVERYTHING)
    await asyncio.sleep(0.1)
    assert lab.data("p") == lab.data("r") == lab.data("rr")
    assert len(lab.data("rr")) == 17
    await call.run("PFADD sketch d | WAIT 1 0")
    assert await lab.ask("r", "PFCOUNT sketch") == "4"
    assert lab.data("p") == lab.data("r")


@simulated
async def test_libraries_outlast_a_restart_and_reach_replicas(lab):
    call = await primary_with(lab, "early")
    await call.run(f"FUNCTION LOAD {LIBRARY} | SAVE")
    await call(f"FUNCTION LOAD {one('logged', 'echo')}")
    await lab.server("late")
    await lab.ask("late", f"FUNCTION LOAD {one('own', 'echo')}")
    await lab.ask("late", "REPLICAOF p 7000")
    await asyncio.sleep(1)
    listing = await call("FUNCTION LIST WITHCODE")
    assert '"lib"' in listing and '"logged"' in listing
    for name in ("p", "early", "late"):
        lab.crash(name)
        await lab.start(name)
        assert await lab.ask(name, "FUNCTION LIST WITHCODE") == listing
    assert await lab.ask("early", "FCALL look 0 EXISTS k") == "0"
    assert await lab.ask("early", "FCALL run 0 PING") == READONLY


@simulated
async def test_a_replica_refuses_every_way_of_writing(lab):
    await primary_with(lab, "r")
    call = await lab.connect("r")
    assert await call.run("SET k v | BLPOP k 0 | GET k") == [READONLY, READONLY, "nil"]
    assert (await call.run("MULTI | INCR k | EXEC"))[2].startswith("-EXECABORT")
    assert (await call("EVAL \"redis.call('SET', 'k', 1)\" 0")).startswith("-READONLY")
    assert await call("EVAL \"return redis.call('EXISTS', 'k')\" 0") == "0"
    assert (await call("WAIT 1 1")).startswith("-ERR WAIT cannot")
    replies = await (await lab.connect("p")).run("MULTI | REPLICAOF r 7000 | INCR k | EXEC")
    assert replies[-1] == f"[+OK {READONLY}]"


@simulated
async def test_only_the_primary_deletes_an_expired_key(lab):
    call = await primary_with(lab, "r")
    lab.hosts["r"].clock_ahead_ms = 60_000
    await call.run("SET k 1 EX 10 | SET short 1 EX 1 | WAIT 1 0")
    replica = await lab.connect("r")
    assert await replica.run("GET k | KEYS * | RANDOMKEY | DBSIZE") == ["nil", "[]", "nil", "2"]
    await call.run("INCR k | PERSIST k")
    await asyncio.sleep(2)
    assert lab.data("r") == {(0, b"k"): (b"2", None)}
    await call.run("SET late 1 EX 5 | WAIT 1 0")
    await replica("REPLICAOF NO ONE")
    await asyncio.sleep(0.2)
    assert (0, b"late") not in lab.data("r")


@pytest.mark.parametrize(("backlog_bytes", "expected"), [(10_000, (1, 1)), (100, (2, 0))])
@simulated
async def test_a_replica_that_returns_gets_only_what_it_missed(lab, backlog_bytes, expected):
    call = await primary_with(lab, "r", backlog_bytes=backlog_bytes)
    await call.run("INCR n | WAIT 1 0")
    lab.isolate("r")
    await call.run("CLIENT KILL TYPE replica | INCR n | INCR n | INCR n")
    lab.heal()
    assert await call("WAIT 1 0") == "1"
    assert lab.data("r") == lab.data("p")
    assert await syncs(lab, "p") == expected


@pytest.mark.parametrize(("victim", "kind"), [("p", "replica"), ("r", "master")])
@simulated
async def test_a_killed_link_is_made_again(lab, victim, kind):
    call = await primary_with(lab, "r")
    assert await lab.ask(victim, f"CLIENT KILL TYPE {kind}") == "1"
    assert await call.run("INCR n | WAIT 1 0") == ["1", "1"]
    assert await syncs(lab, "p") == (1, 1)


@simulated
async def test_after_a_promotion_only_a_server_that_diverged_syncs_in_full(lab):
    call = await primary_with(lab, "a", "b")
    await call.run("SET shared 1 | WAIT 2 0")
    lab.isolate("p")
    await call("SET lost 1")
    await (await lab.connect("a")).run("REPLICAOF NO ONE | SET new 1")
    await lab.ask("b", "REPLICAOF a 7000")
    await asyncio.sleep(0.1)
    assert await syncs(lab, "a") == (0, 1)
    lab.heal()
    await call("REPLICAOF a 7000")
    await asyncio.sleep(0.1)
    assert await syncs(lab, "a") == (1, 1)
    lab.lose_power("p")
    await lab.start("p")
    assert lab.data("p") == lab.data("a") == lab.data("b")
    assert [key for _, key in lab.data("p")] == [b"shared", b"new"]


@simulated
async def test_wait_counts_the_replicas_that_have_this_clients_writes(lab):
    call = await primary_with(lab, "a", "b")
    began_s = asyncio.get_running_loop().time()
    assert await call.run("INCR n | WAIT 2 0") == ["1", "2"]
    assert asyncio.get_running_loop().time() - began_s < 0.05
    lab.isolate("b")
    assert await (await lab.connect("p")).run("INCR n | WAIT 2 300") == ["2", "1"]
    assert await call("WAIT 2 300") == "2"
    assert (await call.run("MULTI | INCR n | WAIT 1 0 | EXEC"))[-1] == "[3 2]"
    assert await call("WAIT 2 10") == "1"
    blocked = call.send("BLPOP list 1")
    lab.heal()
    assert await blocked not in (1, 2)


@simulated
async def test_min_replicas_to_write(lab):
    call = await primary_with(lab, min_replicas_to_write=1, min_replicas_max_lag_s=2)
    assert await call.run("INCR n | GET n") == [NOREPLICAS, "nil"]
    await lab.server("r", follows="p", min_replicas_to_write=1)
    await asyncio.sleep(30)
    assert await call.run("INCR n | WAIT 1 0 | MULTI | INCR n") == ["1", "1", "+OK", "+QUEUED"]
    lab.isolate("r")
    await asyncio.sleep(4)
    assert "NOREPLICAS" in await call("EXEC")
    assert (await call("EVAL \"redis.call('INCR', 'n')\" 0")).startswith("-NOREPLICAS")
    lab.heal()
    await asyncio.sleep(1)
    assert await call("INCR n") == "2"


@simulated
async def test_demotion_releases_blocked_clients(lab):
    call = await primary_with(lab)
    await lab.server("other")
    callers = [await lab.connect("p") for _ in range(2)]
    waits = [callers[0].send("BLPOP list 0"), callers[1].send("WAIT 1 0")]
    await asyncio.sleep(0.1)
    await call("REPLICAOF other 7000")
    assert [(await each).code for each in waits] == ["UNBLOCKED"] * 2
    await callers[0].link.closed.wait()


@simulated
async def test_clients_of_a_replica_hear_messages_and_whole_transactions(lab):
    call = await primary_with(lab, "r")
    subscriber, reader = await lab.connect("r"), await lab.connect("r")
    await subscriber("SUBSCRIBE c")
    read = reader.send("XREAD BLOCK 0 STREAMS s $")
    await asyncio.sleep(0.1)
    await call.run("PUBLISH c hi | MULTI | XADD s 1 f 1 | XADD s 2 f 2 | EXEC")
    assert len((await read)[0][1]) == 2
    assert subscriber.messages == [[b"message", b"c", b"hi"]]


@simulated
async def test_a_replica_needs_the_password(lab):
    call = await primary_with(lab, "r", password=b"secret")
    await call.run("AUTH secret | SET k v")
    replica = await lab.connect("r")
    for password in ("''", "wrong", "secret"):
        await replica.run(f"AUTH secret | CONFIG SET masterauth {password}")
        await asyncio.sleep(2)
        assert bool(lab.data("r")) == (password == "secret")


@simulated
async def test_a_silent_link_is_given_up_at_both_ends(lab):
    await primary_with(lab, "r", replication_timeout_s=6)
    await asyncio.sleep(60)
    assert await syncs(lab, "p") == (1, 0)
    lab.isolate("r")
    await asyncio.sleep(10)
    assert (await lab.info("p"))["connected_slaves"] == "0"
    assert (await lab.info("r"))["master_link_status"] == "down"


@simulated
async def test_role_and_info(lab):
    call = await primary_with(lab, "r")
    await call.run("SET k v | WAIT 1 0")
    assert await call("ROLE") == '["master" 1 [["r" "7000" "1"]]]'
    assert await lab.ask("r", "ROLE") == '["slave" "p" 7000 "connected" 1]'
    primary, replica = await lab.info("p"), await lab.info("r")
    assert primary["slave0"] == "ip=r,port=7000,state=online,offset=1,lag=0"
    assert primary["master_replid"] == replica["master_replid"]
    assert (replica["master_link_status"], replica["slave_repl_offset"]) == ("up", "1")
    assert (await call("PSYNC ? -1")).startswith("-ERR only a redquake server")
    for line in lines('REPLICAOF p 70000 | REPLICAOF "a\\r\\nb" 1 | REPLICAOF a..b 1'):
        assert (await call(line)).startswith("-ERR Invalid address")


@simulated
async def test_a_rewritten_role_lasts_until_the_user_gives_another(lab):
    await primary_with(lab, "r")
    await lab.server("other")
    await (await lab.connect("r")).run("REPLICAOF NO ONE | CONFIG REWRITE")
    for follows, role in [("p", '["master"'), ("other", '["slave" "other"'), ("p", '["slave" "p"')]:
        lab.lose_power("r")
        await lab.server("r", follows=follows)
        assert (await lab.ask("r", "ROLE")).startswith(role)


@pytest.mark.parametrize("seed", range(12))
@simulated
async def test_servers_agree_after_any_mix_of_writes_restarts_and_role_changes(lab, seed):
    random, names = lab.random, ["a", "b", "c"]
    for name in names:
        settings = {"appendfsync": random.choice(list(Fsync)), "backlog_bytes": 1500}
        await lab.server(name, disk=random.random() < 0.8, rewrite_min_bytes=2000, **settings)
    for _ in range(60):
        name, other = random.sample(names, 2)
        call = await lab.connect(name)
        if random.random() < 0.15:
            random.choice([lab.crash, lab.lose_power])(name)
            await lab.start(name)
        elif random.random() < 0.4:
            await call.run(f"REPLICAOF {random.choice([f'{other} 7000', 'NO ONE'])}|CONFIG REWRITE")
        else:
            for line in random.choices(COMMANDS, k=8):
                with suppress(TimeoutError):
                    line = line.format(k=random.choice("xyz"), l=random.choice("xyz"))
                    await asyncio.wait_for(call(line), 0.02)
        call.link.close()
        await asyncio.sleep(random.choice([0, 0.01, 0.3]))
        places = {}
        for each in names:
            engine = lab.nodes[each].engine
            place = engine.history_id, engine.offset
            assert places.setdefault(place, lab.data(each)) == lab.data(each)
    for name, primary in [("a", "NO ONE"), ("b", "a 7000"), ("c", "b 7000")]:
        await lab.ask(name, f"REPLICAOF {primary}")
    await asyncio.sleep(3)
    assert lab.data("a") == lab.data("b") == lab.data("c")
