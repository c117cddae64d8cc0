"""Failures, elections and partitions, in the simulation."""

import asyncio
from random import Random

import pytest

from redquake_reference.cluster.election import vote
from redquake_reference.cluster.messages import Card, Contact, Vote, VoteRequest
from reference.tests.cluster.simulation import REPLICAS, THREE, TIMEOUT_S, Cluster, until
from reference.tests.durability.lab import simulated

DOWN = "-CLUSTERDOWN The cluster is down"


@simulated
async def test_a_replica_replaces_a_dead_primary_which_returns_as_its_replica(lab):
    cluster = await Cluster.start(lab)
    assert await (await lab.connect("p1")).run("SET b 1 | WAIT 1 0") == ["+OK", "1"]
    lab.crash("p1")
    await until(lambda: cluster.elections, within_s=3 * TIMEOUT_S)
    await cluster.agree("r1", "p2", "p3", "r2", "r3")
    assert cluster.elections == [(4, "r1")]
    assert await lab.ask("p2", "GET b") == "-MOVED 3300 r1:7000"
    assert await lab.ask("r1", "INCR b") == "2"
    assert "master,fail " in await lab.ask("p2", "CLUSTER NODES")

    await lab.start("p1")
    assert await lab.ask("p1", "SET b lost") in (DOWN, "-MOVED 3300 r1:7000")
    await cluster.agree()
    await until(lambda: cluster.is_synced("p1"))
    assert (cluster.primary_of("p1"), lab.data("p1")) == ("r1", lab.data("r1"))


@simulated
async def test_a_primary_in_a_minority_serves_until_the_timeout_and_those_writes_are_lost(lab):
    cluster = await Cluster.start(lab)
    waiter = (await lab.connect("p1")).send("BLPOP {b}list 0")
    lab.isolate("p1")
    assert await lab.ask("p1", "SET b doomed") == "+OK"
    await asyncio.sleep(0.95 * TIMEOUT_S)
    assert await lab.ask("p1", "GET b") == '"doomed"'
    await asyncio.sleep(0.85 * TIMEOUT_S)
    assert await lab.ask("p1", "GET b") == DOWN
    assert waiter.result().code == "CLUSTERDOWN"
    await until(lambda: cluster.elections)
    lab.heal()
    while (reply := await lab.ask("p1", "GET b")) == DOWN:
        await asyncio.sleep(0.005)
    assert (reply, await lab.ask("r1", "GET b")) == ("-MOVED 3300 r1:7000", "nil")


@simulated
async def test_nobody_is_elected_without_a_majority_of_the_primaries(lab):
    cluster = await Cluster.start(lab)
    lab.crash("p1")
    lab.crash("p2")
    await asyncio.sleep(5 * TIMEOUT_S)
    assert (cluster.elections, await lab.ask("p3", "GET x")) == ([], DOWN)
    assert "cluster_slots_pfail:10923" in await lab.ask("p3", "CLUSTER INFO")
    await lab.start("p2")
    await cluster.agree("r1", "p2", "p3")
    assert [name for _, name in cluster.elections] == ["r1"]


@simulated
async def test_short_silences_and_one_broken_link_depose_nobody(lab):
    cluster = await Cluster.start(lab)
    for name in THREE:
        lab.isolate(name)
        await asyncio.sleep(0.4 * TIMEOUT_S)
        lab.heal()
        await asyncio.sleep(TIMEOUT_S)
    lab.network.cut(lambda sender, receiver: {sender, receiver} == {"p1", "p2"})
    await asyncio.sleep(5 * TIMEOUT_S)
    assert cluster.seen_by("p2", "p1").is_suspected
    assert cluster.elections == []
    assert all(map(cluster.is_up, lab.nodes))


@pytest.mark.parametrize("seed", range(3))
@simulated
async def test_the_replica_with_the_most_data_wins_and_the_other_follows_it(lab, seed):
    cluster = await Cluster.start(lab, replicas={"ahead": "p1", "behind": "p1"})
    lab.network.cut(lambda sender, receiver: {sender, receiver} == {"p1", "behind"})
    await (await lab.connect("p1")).run("SET b 1 | WAIT 1 0")
    lab.crash("p1")
    await until(lambda: cluster.primary_of("behind") == "ahead" and lab.data("behind"))
    assert [name for _, name in cluster.elections] == ["ahead"]


@pytest.mark.parametrize(("factor", "stands"), [(2, False), (0, True)])
@simulated
async def test_a_replica_that_has_long_been_out_of_touch_does_not_stand(lab, factor, stands):
    cluster = await Cluster.start(lab, replicas={"r1": "p1"}, replica_validity_factor=factor)
    lab.network.cut(lambda sender, receiver: {sender, receiver} == {"p1", "r1"})
    await asyncio.sleep(15 * TIMEOUT_S)
    lab.crash("p1")
    await asyncio.sleep(4 * TIMEOUT_S)
    assert bool(cluster.elections) == stands


@pytest.mark.parametrize(("required", "reply"), [(True, DOWN), (False, "nil")])
@simulated
async def test_a_shard_with_no_replica_fails_and_comes_back(lab, required, reply):
    cluster = await Cluster.start(lab, replicas={}, require_full_coverage=required)
    lab.crash("p1")
    await asyncio.sleep(2 * TIMEOUT_S)
    assert await lab.ask("p3", "GET x") == reply
    await lab.start("p1")
    await cluster.agree()


@simulated
async def test_a_restarted_primary_serves_nothing_until_it_hears_from_a_majority(lab):
    await Cluster.start(lab)
    lab.crash("p1")
    lab.isolate("p1")
    await lab.start("p1")
    for _ in range(20):
        assert await lab.ask("p1", "GET b") == DOWN
        await asyncio.sleep(0.1 * TIMEOUT_S)


@simulated
async def test_a_primary_votes_once_in_an_epoch_even_across_a_power_loss(lab):
    cluster = await Cluster.start(lab)

    def ask(replica, epoch, config_epoch, *, is_manual=True):
        primary = cluster.seen_by("p3", REPLICAS[replica])
        contact = Contact(cluster.id(replica), replica, 0, 0)
        card = Card(contact, b"", 0, primary.id, epoch, config_epoch, primary.slots.spans, 0)
        answer = vote(lab.nodes["p3"], card, VoteRequest(epoch, is_manual))
        lab.nodes["p3"].store_table()
        return answer

    assert ask("r1", 4, 1, is_manual=False) is None  # its primary has not failed
    assert ask("r2", 4, 1) is None  # its claim is out of date
    assert ask("r1", 4, 1) == Vote(4)
    assert ask("r1", 5, 1) is None  # too soon for the same primary
    lab.lose_power("p3")
    await lab.start("p3")
    assert ask("r2", 4, 2) is None
    assert ask("r2", 5, 2) == Vote(5)


@simulated
async def test_a_manual_failover_loses_no_write(lab):
    cluster = await Cluster.start(lab)
    writer = await lab.connect("p1")
    order, acknowledged = asyncio.ensure_future(cluster.tell("r1", "FAILOVER")), 0
    while (reply := await writer("INCR b")).isdigit():
        acknowledged += 1
    await order
    assert reply == "-MOVED 3300 r1:7000"
    assert await lab.ask("r1", "GET b") == f'"{acknowledged}"'


@simulated
async def test_force_needs_no_primary_and_takeover_no_majority(lab):
    cluster = await Cluster.start(lab, replica_no_failover=True)
    lab.crash("p1")
    await asyncio.sleep(4 * TIMEOUT_S)
    assert "please use CLUSTER FAILOVER FORCE" in await lab.ask("r1", "CLUSTER FAILOVER")
    await cluster.tell("r1", "FAILOVER FORCE")
    await cluster.agree("r1", "p2", "p3")
    lab.crash("p2")
    lab.crash("p3")
    for name in ("r2", "r3"):
        await cluster.tell(name, "FAILOVER TAKEOVER")
    await cluster.agree("r1", "r2", "r3")
    assert await lab.ask("r3", "GET c") == "-MOVED 7365 r2:7000"


async def live_through_a_storm(lab, seed):
    cluster, random = await Cluster.start(lab, replicas=REPLICAS | {"r4": "p1"}), Random(seed)
    names = list(lab.nodes)
    for _ in range(6):
        victims = random.sample(names, random.randint(1, 3))
        kill = random.choice([None, lab.crash, lab.lose_power])
        for name in victims if kill else ():
            kill(name)
        lab.isolate(*random.sample(names, random.randint(0, 3)))
        await asyncio.sleep(random.uniform(0, 4) * TIMEOUT_S)
        for name in victims if kill else ():
            await lab.start(name)
        await asyncio.sleep(random.uniform(0, 1) * TIMEOUT_S)
        lab.heal()
    await cluster.agree()
    return cluster


@pytest.mark.parametrize("seed", range(6))
@simulated
async def test_after_any_faults_all_agree_and_no_epoch_has_had_two_winners(lab, seed):
    cluster = await live_through_a_storm(lab, seed)
    assert len(dict(cluster.elections)) == len(cluster.elections)
    await until(lambda: all(cluster.is_synced(n) for n in lab.nodes if cluster.primary_of(n)))
    assert len([name for name in lab.nodes if cluster.primary_of(name) is None]) == 3


@simulated
async def test_an_idle_pair_of_nodes_needs_about_one_ping_in_each_period(lab):
    await Cluster.start(lab)
    before = lab.commands_sent
    await asyncio.sleep(10 * TIMEOUT_S)
    pairs, periods = 15, 20
    assert pairs * periods <= lab.commands_sent - before < 1.5 * pairs * periods


@pytest.mark.parametrize(("factor", "stands"), [(10, False), (0, True)])
@simulated
async def test_a_restarted_replica_stands_only_with_no_validity_factor(lab, factor, stands):
    cluster = await Cluster.start(lab, replicas={"r1": "p1"}, replica_validity_factor=factor)
    lab.crash("r1")
    lab.crash("p1")
    await lab.start("r1")
    await asyncio.sleep(5 * TIMEOUT_S)
    assert bool(cluster.elections) == stands


@simulated
async def test_a_restarted_primary_that_hears_nobody_serves_from_two_seconds_to_the_timeout(lab):
    await Cluster.start(lab, replicas={}, node_timeout_ms=5000)
    lab.crash("p1")
    lab.isolate("p1")
    await lab.start("p1")
    replies = []
    for _ in range(4):
        await asyncio.sleep(1.5)
        replies.append(await lab.ask("p1", "SET b 1"))
    assert replies == [DOWN, "+OK", "+OK", DOWN]


@simulated
async def test_a_jump_of_the_clock_shortens_a_nodes_patience(lab):
    cluster = await Cluster.start(lab, replicas={}, node_timeout_ms=10_000)
    lab.crash("p1")
    await asyncio.sleep(2)
    lab.hosts["p2"].clock_ahead_ms += 10_000
    await asyncio.sleep(0.5)
    assert [cluster.seen_by(name, "p1").is_suspected for name in ("p2", "p3")] == [True, False]


@simulated
async def test_a_slot_that_its_owner_no_longer_claims_goes_to_an_earlier_epoch(lab):
    cluster = await Cluster.start(lab, replicas={})
    for name in ("p3", "p1"):
        await cluster.tell(name, "DELSLOTS 16383")
    await asyncio.sleep(TIMEOUT_S)
    await cluster.tell("p1", "ADDSLOTS 16383")
    await asyncio.sleep(2 * TIMEOUT_S)
    assert all(16383 in cluster.seen_by(name, "p1").slots for name in THREE)
