"""Queues, flash sales and rate limits do as listed, and each sound one can be seen to fail."""

import pytest

from chaos.tests.setups import setup
from chaos.tests.trials import changed, do, first_anomalies, run, story_for
from redquake_chaos.actors.client import CommandError
from redquake_chaos.replay import replay
from redquake_chaos.scenarios.recipes.limiters import BURST, RATE, FunnelInAScript, Throttle
from redquake_chaos.scenarios.recipes.queue import BLOCK_S
from redquake_chaos.scenarios.recipes.queue_ack import AcknowledgedList
from redquake_chaos.scenarios.recipes.queue_priority import SortedSetQueue
from redquake_chaos.scenarios.recipes.queue_random_shards import RandomShards
from redquake_chaos.scenarios.recipes.queue_stream import GROUP, StreamGroup
from redquake_chaos.scenarios.recipes.replies import number_in, part_of
from redquake_chaos.scenarios.recipes.sales import InOneScript
from redquake_core.steps import ClientCrash, Delay, DropReply, Pause, Trigger
from redquake_worlds.systems.redis import SINGLE_FORGETFUL


@pytest.mark.parametrize(
    ("name", "most_steps"),
    [("queue-list", 3), ("pubsub-disconnect", 2), ("sale-check-then-take", 5), ("limit-funnel", 5)],
)
def test_a_search_finds_it_and_shrinks_it(name, most_steps):
    result = run(setup(name), runs=10)
    (finding,) = result.findings
    assert result.exit_code == 0
    assert len(finding.steps) <= most_steps
    assert not finding.timing_dependent


@pytest.mark.parametrize(
    "name",
    [
        "queue-ack",
        "queue-stream",
        "queue-priority",
        "queue-random-shards",
        "sale-script",
        "limit-throttle",
    ],
)
def test_it_holds_under_every_one_of_its_faults(name):
    result = run(setup(name), runs=20)
    assert result.verdict == "valid"
    assert min(result.faults.values()) > 0
    assert result.stories_judged >= 10


@pytest.mark.parametrize(
    "mended",
    [
        changed("queue-list", faults=()),
        changed("pubsub-disconnect", faults=()),
        changed("limit-funnel", FunnelInAScript),
    ],
    ids=lambda setup: setup.scenario.name,
)
def test_without_its_fault_or_its_flaw_the_claim_holds(mended):
    assert run(mended, runs=20).verdict == "valid"


class NeverReclaims(AcknowledgedList):
    async def receive(self):
        return number_in(await self.redis("BLMOVE", self.key, "taken", "LEFT", "RIGHT", BLOCK_S))


class AcksOnReceipt(AcknowledgedList):
    async def receive(self):
        if message := await super().receive():
            await self.ack(message)
        return message


class ReclaimsInTwoSteps(NeverReclaims):
    async def receive(self):
        if abandoned := await self.redis("LPOP", "taken"):
            await self.redis("LPUSH", self.key, abandoned)
        return await super().receive()


class NeverClaims(StreamGroup):
    async def abandoned_entry(self):
        return None


class ReadsWithNoack(StreamGroup):
    async def new_entry(self):
        read = "XREADGROUP", "GROUP", GROUP, self.consumer, "COUNT", 1, "NOACK"
        return part_of(await self.redis(*read, "STREAMS", self.key, ">"), 0, 1, 0)


class PeekThenRemove(SortedSetQueue):
    """Two consumers can see the same item before either has removed it."""

    async def dequeue(self) -> list[int | None] | None:
        first = await self.redis("ZRANGE", self.key, 0, 0, "WITHSCORES")
        if (item := number_in(first, 0)) is None:
            return None
        await self.redis("ZREM", self.key, item)
        return [number_in(first, 1), item]


class LeastUrgentFirst(SortedSetQueue):
    async def dequeue(self):
        popped = await self.redis("ZPOPMAX", self.key)
        return [number_in(popped, 1), number_in(popped, 0)] if popped else None


class ForgetsAShard(RandomShards):
    def __init__(self, env):
        super().__init__(env)
        del self.shards[0]


class PushesAgainWhenSlow(RandomShards):
    def __init__(self, env):
        super().__init__(env)
        self.impatiently = env.connection("proxy", timeout_ms=50).call

    async def send(self, message):
        try:
            await self.impatiently("RPUSH", self.key, message)
        except CommandError:
            await super().send(message)


class TakesThenRecords(InOneScript):
    async def buy(self, order):
        return await self.redis("DECR", "left") >= 0 and await self.redis("RPUSH", "orders", order)


class BuysAgainAfterAnError(InOneScript):
    async def buy(self, order):
        try:
            return await super().buy(order)
        except CommandError:
            return await super().buy(order)


class OneTooMany(Throttle):
    async def allow(self):
        return number_in(await self.redis("CL.THROTTLE", self.key, BURST, RATE, 1), 0) == 0


class ATenthTooFast(Throttle):
    async def allow(self):
        return (
            number_in(await self.redis("CL.THROTTLE", self.key, BURST - 1, RATE * 11, 10), 0) == 0
        )


class FailsOpen(Throttle):
    async def allow(self):
        try:
            return await super().allow()
        except CommandError:
            return True


@pytest.mark.parametrize(
    ("name", "bug", "anomaly"),
    [
        ("queue-ack", NeverReclaims, "lost"),
        ("queue-ack", AcksOnReceipt, "lost"),
        ("queue-ack", ReclaimsInTwoSteps, "lost"),
        ("queue-stream", NeverClaims, "lost"),
        ("queue-stream", ReadsWithNoack, "lost"),
        ("queue-priority", PeekThenRemove, "not-linearizable"),
        ("queue-priority", LeastUrgentFirst, "not-linearizable"),
        ("queue-random-shards", ForgetsAShard, "lost"),
        ("queue-random-shards", PushesAgainWhenSlow, "duplicate"),
        ("sale-script", TakesThenRecords, "unaccounted"),
        ("sale-script", BuysAgainAfterAnError, "unaccounted"),
        ("limit-throttle", OneTooMany, "over-limit"),
        ("limit-throttle", ATenthTooFast, "over-limit"),
        ("limit-throttle", FailsOpen, "over-limit"),
    ],
)
def test_a_planted_bug_is_caught(name, bug, anomaly):
    assert first_anomalies(changed(name, bug)) == {anomaly}


def test_acknowledgements_do_not_help_on_a_server_that_forgets():
    assert first_anomalies(changed("queue-ack", system=SINGLE_FORGETFUL)) == {"lost"}


def results_of(setup, story, f):
    return [e.value for e in setup.record(story).history if (e.f, e.type) == (f, "ok")]


@pytest.mark.parametrize(("name", "ack"), [("queue-ack", "LREM"), ("queue-stream", "XACK")])
def test_a_message_comes_again_only_if_it_was_not_acknowledged(name, ack):
    queue, steps = setup(name), [do(0, "send"), do(0, "receive")]
    crash = ClientCrash(host="client-0", trigger=Trigger(command=ack))
    assert results_of(queue, story_for(queue, *steps), "drain") == [[]]
    assert results_of(queue, story_for(queue, crash, *steps), "drain") == [[1]]


def test_a_drain_that_is_interrupted_keeps_what_it_got_and_waits_for_what_it_dropped():
    class Interrupted(AcknowledgedList):
        errors = 1

        async def receive(self):
            message = await super().receive()
            if message == 5 and self.errors:
                self.errors -= 1
                raise CommandError("timed out")
            return message

    queue = changed("queue-ack", Interrupted)
    assert results_of(queue, story_for(queue, do(0, "send"), do(0, "send")), "drain") == [[1, 5]]


def test_a_queue_that_never_empties_makes_no_progress():
    class OnlyLooks(AcknowledgedList):
        async def receive(self):
            return number_in(await self.redis("LINDEX", self.key, 0))

    queue = changed("queue-ack", OnlyLooks)
    (finding,) = replay(queue, story_for(queue, do(0, "send"))).result.findings
    assert finding.anomaly == "no-progress"
    assert "the queue never empties: 1 keeps coming back" in finding.explanation[-1]


def test_a_loss_is_told_in_plain_sentences():
    queue = setup("queue-list")
    lost_reply = DropReply(host="client-1", trigger=Trigger(command="BLPOP"), then="reset")
    steps = [do(0, "send"), lost_reply, do(1, "receive", gap_ms=100)]
    (finding,) = replay(queue, story_for(queue, *steps)).result.findings
    assert finding.explanation == [
        "The queue accepted message 1 from client 0's send (line 1).",
        "Client 3's drain (line 7) began later and left the queue empty, yet message 1 never came.",
        "Client 1's receive (line 4) may have taken it, but got no answer.",
    ]


def test_a_late_decrement_oversells():
    sale = setup("sale-check-then-take")
    late = Delay(host="client-0", trigger=Trigger(command="DECR"), duration_ms=1000)
    steps = [late, do(0, "buy"), *[do(1, "buy", gap_ms=100)] * 3]
    assert replay(sale, story_for(sale, *steps)).result.findings[0].anomaly == "oversold"


def test_answers_that_arrive_together_after_a_pause_are_not_over_the_limit():
    limiter = setup("limit-throttle")
    steps = []
    for client in range(6):
        trigger = Trigger(when="after", command="CL.THROTTLE")
        pause = Pause(host=f"client-{client}", trigger=trigger, duration_ms=3500 - 500 * client)
        steps += [pause, do(client, "request", gap_ms=500)]
    assert not limiter.judge(limiter.record(story_for(limiter, *steps, clients=6))).findings


def test_a_limit_that_was_never_reached_was_not_tested():
    limiter = setup("limit-throttle")
    result = replay(limiter, story_for(limiter, do(0, "request"))).result
    assert (result.verdict, result.exit_code) == ("unknown", 3)
