"""Forming a cluster, changing who is in it, and settling who owns a slot, in the simulation."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import msgpack

from redquake_core.errors import UsageError
from redquake_reference.cluster.records import TABLE_FILE
from redquake_reference.cluster.slot_set import SlotSet
from redquake_reference.link import Link
from redquake_reference.storage import Journal
from reference.tests.cluster.simulation import BUS_PORT, THREE, TIMEOUT_S, Cluster, until
from reference.tests.durability.lab import PORT, simulated

EDGES = st.sampled_from([*range(6), 16382, 16383])
SPANS = st.lists(st.tuples(EDGES, EDGES))


@given(SPANS, SPANS)
def test_slot_sets_are_sets(left, right):
    def plain(spans):
        return {slot for first, last in spans for slot in range(first, last + 1)}

    difference = SlotSet.of(left) - SlotSet.of(right)
    assert plain(difference.spans) == plain(left) - plain(right)
    assert difference.size == len(plain(difference.spans))


@simulated
async def test_strangers_become_a_cluster_with_an_epoch_each(lab):
    cluster = Cluster(lab)
    for name, slots in zip(THREE, ("0 99", "100 199", "200 16383"), strict=True):
        await cluster.add(name)
        assert await lab.ask(name, "GET b") == "-CLUSTERDOWN Hash slot not served"
        await cluster.tell(name, f"ADDSLOTSRANGE {slots}")
    assert await lab.ask("p3", "GET b") == "-CLUSTERDOWN The cluster is down"
    await cluster.tell("p1", f"MEET p2 {PORT}")
    await cluster.tell("p3", f"MEET p2 {PORT}")
    await cluster.agree()
    await until(lambda: len({node.config_epoch for node in lab.nodes.values()}) == 3)
    assert await lab.ask("p1", "GET b") == "-MOVED 3300 p3:7000"


@simulated
async def test_a_meeting_that_nobody_answers_is_given_up(lab):
    cluster = await Cluster.start(lab, ["p1"], {})
    await cluster.tell("p1", f"MEET p1 {PORT + 1}")
    await cluster.tell("p1", f"MEET p1 {PORT}")
    assert " handshake " in await lab.ask("p1", "CLUSTER NODES")
    await asyncio.sleep(2 * TIMEOUT_S)
    assert "cluster_known_nodes:1" in await lab.ask("p1", "CLUSTER INFO")


@simulated
async def test_a_forgotten_node_stays_out_only_if_everyone_forgets_it(lab):
    cluster = await Cluster.start(lab, replicas={"r1": "p1"}, node_timeout_ms=5000)
    await lab.ask("p1", "SET b 1")
    await cluster.tell("p2", f"FORGET {cluster.id('r1')}")
    await asyncio.sleep(55)
    assert cluster.seen_by("p2", "r1") is None
    await until(lambda: cluster.seen_by("p2", "r1"))
    for name in THREE:
        await cluster.tell(name, f"FORGET {cluster.id('r1')}")
    await cluster.tell("r1", "RESET")
    await asyncio.sleep(65)
    assert [len(cluster.view(name)) for name in lab.nodes] == [3, 3, 3, 1]
    assert (cluster.primary_of("r1"), lab.data("r1")) == (None, {})


@simulated
async def test_a_new_node_at_an_old_address_is_not_taken_for_the_old_one(lab):
    cluster = await Cluster.start(lab)
    old = cluster.seen_by("p2", "r1")
    await cluster.tell("r1", "RESET HARD")
    await until(lambda: old.has_failed)
    assert "slave,fail,noaddr" in await lab.ask("p2", "CLUSTER NODES")
    assert cluster.seen_by("p2", "r1") is None


@simulated
async def test_the_later_claim_wins_a_slot_and_the_loser_drops_its_keys(lab):
    cluster = await Cluster.start(lab)
    await (await lab.connect("p1")).run("SET b 1 | SET f 1")
    await cluster.tell("p2", f"SETSLOT 3300 IMPORTING {cluster.id('p1')}")
    await cluster.tell("p2", f"SETSLOT 3300 NODE {cluster.id('p2')}")
    await cluster.agree()
    assert await lab.ask("r3", "GET b") == "-MOVED 3300 p2:7000"
    assert list(lab.data("p1")) == list(lab.data("r1")) == [(0, b"f")]


@simulated
async def test_a_claim_that_is_out_of_date_is_corrected_by_a_third_node(lab):
    cluster = await Cluster.start(lab)
    lab.network.cut(lambda sender, receiver: {sender, receiver} == {"p1", "r1"})
    await cluster.tell("r1", "FAILOVER FORCE")
    await until(lambda: cluster.primary_of("p1") == "r1")


@pytest.mark.parametrize("follows", [True, False])
@simulated
async def test_a_primary_that_gives_up_its_last_slot(lab, follows):
    cluster = await Cluster.start(lab, allow_replica_migration=follows)
    await cluster.add("spare")
    await cluster.tell("spare", f"MEET p1 {PORT}")
    await cluster.agree()
    for source, target in (("p1", "spare"), ("spare", "p2")):
        await cluster.tell(target, f"SETSLOT 7 IMPORTING {cluster.id(source)}")
        await cluster.tell(target, f"SETSLOT 7 NODE {cluster.id(target)}")
        await cluster.agree()
    assert cluster.primary_of("spare") == ("p2" if follows else None)


@simulated
async def test_a_move_goes_on_after_both_ends_lose_power(lab):
    cluster = await Cluster.start(lab, replicas={})
    await lab.ask("p1", "MSET b 1 {b}2 2")
    await cluster.tell("p2", f"SETSLOT 3300 IMPORTING {cluster.id('p1')}")
    await cluster.tell("p1", f"SETSLOT 3300 MIGRATING {cluster.id('p2')}")
    await lab.ask("p1", f"MIGRATE p2 {PORT} b 0 1000")
    for name in ("p1", "p2"):
        lab.lose_power(name)
        await lab.start(name)
    await cluster.agree()
    assert await (await lab.connect("p1")).run("GET b | GET {b}2") == ["-ASK 3300 p2:7000", '"2"']
    assert await (await lab.connect("p2")).run("ASKING | GET b") == ["+OK", '"1"']


@simulated
async def test_a_node_is_found_where_it_announces_itself(lab):
    cluster = await Cluster.start(lab)
    await lab.ask("p3", "CONFIG SET cluster-announce-port 7777")
    await until(lambda: cluster.seen_by("p1", "p3").address == ("p3", 7777))
    assert await lab.ask("p1", "GET x") == "-MOVED 16287 p3:7777"


@simulated
async def test_the_bus_is_closed_to_a_node_without_the_password(lab):
    cluster = await Cluster.start(lab, replicas={}, password=b"secret")
    await cluster.add("outsider", password=b"")
    await cluster.tell("outsider", f"MEET p1 {PORT}")
    await asyncio.sleep(2 * TIMEOUT_S)
    assert [len(cluster.view(name)) for name in lab.nodes] == [3, 3, 3, 1]
    assert all(map(cluster.is_up, THREE))


@simulated
async def test_a_client_that_dials_the_bus_by_mistake_is_hung_up_on(lab):
    await Cluster.start(lab)
    link = await Link.open(("p1", BUS_PORT))
    with pytest.raises(ConnectionError):
        await link.call(b"PING")
    assert await lab.ask("p1", "GET b") == "nil"


@pytest.mark.parametrize(("version", "record"), [(1, "nonsense"), (2, "newer")])
@simulated
async def test_a_table_that_cannot_be_read_stops_the_start(lab, version, record):
    await Cluster.start(lab, ["p1"], {})
    Journal(lab.hosts["p1"].disk, TABLE_FILE, version).replace([msgpack.encode(record)])
    lab.crash("p1")
    with pytest.raises(UsageError, match=TABLE_FILE):
        await lab.start("p1")


@simulated
async def test_a_plain_servers_data_brings_its_slots_but_no_other_database(lab):
    for name, number in (("first", 0), ("other", 1)):
        await lab.server(name)
        await (await lab.connect(name)).run(f"SELECT {number} | SET b 1")
        lab.crash(name)
    assert (await Cluster(lab).add("first")).table.me.slots.spans == ((3300, 3300),)
    with pytest.raises(UsageError, match="outside database 0"):
        await Cluster(lab).add("other")
