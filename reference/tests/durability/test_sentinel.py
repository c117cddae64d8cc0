import asyncio

import pytest

from redquake_reference.wire import NULL_ARRAY
from reference.tests.durability.lab import lines, simulated
from reference.tests.durability.test_storage import around_writes, no_space

SERVERS, SENTINELS = ["p", "a", "b"], ["s1", "s2", "s3"]


async def start_set(lab, *, joined=True, priorities=(100, 100), password=b"", **settings):
    secrets = {"password": password, "primary_password": password}
    await lab.server("p", **secrets)
    for name, priority in zip("ab", priorities, strict=True):
        await lab.server(name, follows="p", replica_priority=priority, **secrets)
    for name in SENTINELS:
        known = (["a", "b"], [each for each in SENTINELS if each != name]) if joined else ()
        await lab.sentinel(name, "p", *known, password=password, data_password=password, **settings)
    await asyncio.sleep(1 if joined else 10)


def believed(lab, sentinels=SENTINELS):
    return {lab.nodes[name].watches["main"].primary.address[0] for name in sentinels}


def assert_settled(lab):
    (primary,) = believed(lab)
    for name in SERVERS:
        assert lab.nodes[name].engine.config.replica_of == (
            None if name == primary else (primary, 7000)
        )
        assert lab.data(name) == lab.data(primary)
    return primary


def fields(flat):
    return dict(zip(flat[::2], flat[1::2], strict=True))


@pytest.mark.parametrize("joined", [True, False])
@simulated
async def test_a_dead_primary_is_replaced_and_returns_as_a_replica(lab, joined):
    await start_set(lab, joined=joined)
    listener = await lab.connect("s3")
    await listener("SUBSCRIBE +switch-master")
    await (await lab.connect("p")).run("SET k v | WAIT 2 0")
    lab.crash("p")
    await asyncio.sleep(5)
    (new,) = believed(lab)
    assert [message[2] for message in listener.messages] == [f"main p 7000 {new} 7000".encode()]
    assert await (await lab.connect(new)).run("APPEND k w | WAIT 1 0") == ["2", "1"]
    await lab.start("p")
    await asyncio.sleep(10)
    assert assert_settled(lab) == new


@pytest.mark.parametrize(
    ("priorities", "behind", "expected"),
    [
        ((100, 100), "a", "b"),
        ((100, 100), "b", "a"),
        ((1, 100), "a", "a"),
        ((0, 100), "b", "b"),
        ((0, 0), "a", "p"),
    ],
)
@simulated
async def test_the_best_replica_is_by_priority_and_then_offset(lab, priorities, behind, expected):
    await start_set(lab, priorities=priorities)
    await (await lab.connect("p")).run("SET old v | WAIT 2 0")
    lab.crash(behind)
    await (await lab.connect("p")).run("SET k v | WAIT 1 0")
    lab.crash("p")
    await lab.start(behind)
    await asyncio.sleep(10)
    assert believed(lab) == {expected}


@simulated
async def test_equal_replicas_are_told_apart_by_id(lab):
    await start_set(lab)
    lab.crash("p")
    await asyncio.sleep(5)
    assert believed(lab) == {min("ab", key=lambda name: lab.nodes[name].engine.run_id)}


@simulated
async def test_a_replica_that_never_had_the_data_is_promoted_and_erases_it(lab):
    await start_set(lab)
    await lab.ask("p", "SET k v")
    for name in SERVERS:
        lab.crash(name)
    await lab.server("a", follows="p", disk=False)
    await asyncio.sleep(10)
    assert believed(lab) == {"a"}
    for name in "pb":
        await lab.start(name)
    await asyncio.sleep(15)
    assert (assert_settled(lab), lab.data("p")) == ("a", {})


@pytest.mark.parametrize(("quorum", "side"), [(2, ["s1"]), (1, ["s1"]), (3, ["s1", "s2"])])
@simulated
async def test_no_failover_without_both_a_quorum_and_a_majority(lab, quorum, side):
    await start_set(lab, quorum=quorum)
    lab.isolate("a", "b", *side)
    await asyncio.sleep(30)
    assert lab.nodes["s1"].watches["main"].is_objectively_down == (quorum == 1)
    assert assert_settled(lab) == "p"


@simulated
async def test_a_cut_off_primary_takes_writes_and_loses_them(lab):
    await start_set(lab)
    lab.isolate("p", "s1")
    await asyncio.sleep(6)
    assert await lab.ask("p", "SET lost 1") == "+OK"
    assert believed(lab, ["s1"]) == {"p"} != believed(lab, ["s2", "s3"])
    lab.heal()
    await asyncio.sleep(15)
    assert assert_settled(lab) != "p"
    assert lab.data("p") == {}


@simulated
async def test_a_vote_and_the_primary_outlive_a_power_loss(lab):
    await start_set(lab)
    assert await lab.ask("s1", "SENTINEL FAILOVER main") == "+OK"
    await asyncio.sleep(1)
    new = assert_settled(lab)
    identity = await lab.ask("s2", "SENTINEL MYID")
    question = f"SENTINEL IS-MASTER-DOWN-BY-ADDR {new} 7000"
    assert await lab.ask("s2", f"{question} 7 first") == '[0 "first" 7]'
    lab.lose_power("s2")
    lab.isolate("s2")
    await lab.start("s2")
    assert await lab.ask("s2", f"{question} 7 second") == '[0 "first" 7]'
    assert await lab.ask("s2", f"{question} 8 second") == '[0 "second" 8]'
    assert await lab.ask("s2", "SENTINEL MYID") == identity
    around_writes(lab.hosts["s2"].disk, no_space)
    with pytest.raises(ConnectionError):
        await lab.ask("s2", f"{question} 9 third")
    assert "No space" in str(lab.stops["s2"])


@simulated
async def test_sentinels_that_were_paused_do_not_blame_the_primary(lab):
    await start_set(lab, quorum=1)
    lab.isolate("p")
    await asyncio.sleep(1.2)
    for name in SENTINELS:
        lab.hosts[name].loop.pause()
    await asyncio.sleep(10)
    lab.heal()
    for name in SENTINELS:
        lab.hosts[name].loop.resume()
    await asyncio.sleep(10)
    assert [lab.nodes[name].epoch for name in SENTINELS] == [0, 0, 0]


@simulated
async def test_a_primary_that_became_a_replica_is_replaced(lab):
    await start_set(lab)
    await lab.ask("p", "REPLICAOF a 7000")
    await asyncio.sleep(30)
    assert assert_settled(lab) != "p"


@simulated
async def test_a_sentinel_that_has_moved_counts_once(lab):
    await start_set(lab)
    identity = lab.nodes["s2"].id.decode()
    for name in SENTINELS:
        lab.crash(name)
    watch = (await lab.start("s1")).watches["main"]
    await lab.ask("s1", f"PUBLISH __sentinel__:hello s2,7001,{identity},0,main,p,7000,0")
    assert list(watch.peers) == [("s3", 7000), ("s2", 7001)]


@simulated
async def test_failover_with_passwords(lab):
    await start_set(lab, password=b"secret")
    assert (await lab.ask("s1", "SENTINEL MASTERS")).startswith("-NOAUTH")
    lab.crash("p")
    await asyncio.sleep(5)
    await lab.start("p")
    await asyncio.sleep(10)
    assert assert_settled(lab) != "p"


@simulated
async def test_an_idle_set_is_quiet(lab):
    await start_set(lab)
    before = lab.commands_sent
    await asyncio.sleep(100)
    assert lab.commands_sent - before < 100 * 17
    assert assert_settled(lab) == "p"


@simulated
async def test_commands(lab):
    await start_set(lab)
    call = await lab.connect("s1")
    primary = fields((await call.send("SENTINEL MASTERS"))[0])
    assert primary.items() >= {(b"name", b"main"), (b"flags", b"master"), (b"num-slaves", b"2")}
    assert await call.send("SENTINEL GET-MASTER-ADDR-BY-NAME other") is NULL_ARRAY
    assert await call("ROLE") == '["sentinel" ["main"]]'
    assert (await call.info())["master0"].endswith("status=ok,address=p:7000,slaves=2,sentinels=3")
    refused = """
        GET k | PUBLISH c x | SENTINEL MASTER other | SENTINEL NONSENSE | SENTINEL SET main quorum 0
        SENTINEL MONITOR main p 7000 2 | SENTINEL MONITOR a,b p 7000 2 | SENTINEL SET main x 1
    """
    for line in lines(refused):
        assert (await call(line)).startswith("-ERR")
    await call.run("PUBLISH __sentinel__:hello 1,2,3 | SENTINEL RESET m*")
    await asyncio.sleep(5)
    assert (await call("SENTINEL CKQUORUM main")).startswith("+OK 3 usable")
    for name in ("b", "s2", "s3"):
        lab.crash(name)
    await asyncio.sleep(6)
    flags = [fields(each)[b"flags"] for each in await call.send("SENTINEL REPLICAS main")]
    assert sorted(flags) == [b"s_down,slave,disconnected", b"slave"]
    assert (await call("SENTINEL CKQUORUM main")).startswith("-NOQUORUM 1 usable")
    await call.run("SENTINEL MONITOR b b 7000 1 | SENTINEL SET b quorum 5 | SENTINEL REMOVE main")
    lab.lose_power("s1")
    await lab.start("s1")
    (primary,) = map(fields, await (await lab.connect("s1")).send("SENTINEL MASTERS"))
    assert (primary[b"name"], primary[b"quorum"]) == (b"b", b"5")


@pytest.mark.parametrize("seed", range(10))
@simulated
async def test_an_epoch_has_one_primary_and_the_set_settles_after_any_faults(lab, seed):
    await start_set(lab, down_after_ms=200, failover_timeout_ms=1000, hello_period_ms=500)
    random, names, down, chosen = lab.random, SERVERS + SENTINELS, set(), {}
    for _ in range(25):
        name = random.choice([*names, *believed(lab)])
        if name in down:
            down.remove(name)
            await lab.start(name)
        elif random.random() < 0.3:
            down.add(name)
            lab.lose_power(name)
        elif random.random() < 0.5:
            lab.isolate(name, *random.sample(names, random.randrange(3)))
        else:
            lab.heal()
        await asyncio.sleep(random.choice([0.002, 0.1, 0.4, 1, 3]))
        for each in SENTINELS:
            watch = lab.nodes[each].watches["main"]
            assert chosen.setdefault(watch.epoch, watch.primary.address) == watch.primary.address
    lab.heal()
    for name in sorted(down):
        await lab.start(name)
    await asyncio.sleep(15)
    primary = assert_settled(lab)
    assert await (await lab.connect(primary)).run("SET k v | WAIT 2 1000") == ["+OK", "2"]
