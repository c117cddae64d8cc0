"""Delay queues do as listed, and each sound one can be seen to fail."""

from contextlib import suppress
from dataclasses import replace
from random import Random

import pytest

from chaos.tests.setups import setup
from chaos.tests.trials import changed, do, first_anomalies, run, story_for
from redquake_chaos.actors.client import CommandError
from redquake_chaos.replay import replay
from redquake_chaos.scenarios.delay_sends import MAX_TRACES, trace_messages
from redquake_chaos.scenarios.recipes.delay_levels import APPEND, LEVELS_MS, Levels
from redquake_chaos.scenarios.recipes.delay_scheduler import JobStore
from redquake_chaos.scenarios.recipes.delay_wheel import Timer, TimingWheel, WheelOverAStream
from redquake_chaos.scenarios.recipes.delay_zset import CLAIM, ClaimThenRemove
from redquake_chaos.scenarios.recipes.orders import Orders
from redquake_chaos.scenarios.recipes.replies import bytes_in, number_in
from redquake_checkers.delays.schedule import Schedule
from redquake_core.steps import Burst, ClientCrash, Delay, DropReply, Reset, Trigger
from redquake_worlds.options import WorldOptions
from redquake_worlds.registry import open_world
from redquake_worlds.systems.redis import SINGLE_FORGETFUL


def test_a_drawn_story_shows_a_duplicate_and_shrinks():
    queue = setup("delay-zset-naive")
    (finding,) = run(queue, runs=500).findings
    assert finding.anomaly == "duplicate"
    assert len(finding.steps) <= 6


@pytest.mark.parametrize("name", ["delay-dead-letter", "delay-scheduler-requeue"])
def test_drawn_stories_show_it_late(name):
    assert first_anomalies(setup(name)) == {"late"}


@pytest.mark.parametrize(
    "name", ["delay-zset", "delay-levels", "delay-wheel", "delay-scheduler", "orders-idempotent"]
)
def test_it_holds_under_every_one_of_its_faults(name):
    result = run(setup(name), runs=10)
    assert result.verdict == "valid"
    assert min(result.faults.values()) > 0
    assert result.evidence.messages


def test_with_one_delay_a_dead_letter_is_on_time():
    queue = changed("delay-dead-letter")
    workload = replace(queue.scenario.workload, schedules=(Schedule(1000),))
    uniform = replace(queue, scenario=replace(queue.scenario, workload=workload))
    assert run(uniform, runs=5).verdict == "valid"


class RemovesOnReceipt(ClaimThenRemove):
    async def receive(self):
        if message := await super().receive():
            await self.ack(message)
        return message


class RoundsDownToSeconds(ClaimThenRemove):
    async def send(self, message, schedule):
        due_ms = schedule.first_due_ms(self.now_ms())
        await self.redis("ZADD", self.key, due_ms - due_ms % 1000, message)


class ClaimsForAMinute(ClaimThenRemove):
    async def receive(self):
        now_ms = self.now_ms()
        return number_in(await self.redis("EVAL", CLAIM, 1, self.key, now_ms, now_ms + 60_000))


class MovesOnBeforeTheAck(Levels):
    async def receive(self):
        if message := await super().receive():
            await self.ack(message)
            await self.redis("INCR", "delivered")
        return message


class TwoQueuesToALevel(Levels):
    async def send(self, message, schedule):
        level = LEVELS_MS.index(schedule.delay_ms) + 1
        level = {1: 3, 2: 4, 5: 6, 18: 17}[level] if message % 3 else level  # these are unused
        due_ms = schedule.first_due_ms(self.now_ms())
        await self.redis("EVAL", APPEND, 2, "heads", f"level-{level}", level, due_ms, message)


class ReadsOnlyWhatIsNew(WheelOverAStream):
    async def catch_up(self):
        if self.last_read == b"0":
            newest = await self.redis("XREVRANGE", self.key, "+", "-", "COUNT", 1)
            self.last_read = bytes_in(newest, 0, 0) if newest else b"0-0"
        await super().catch_up()


class WheelThatNeverMovesDown(TimingWheel):
    def advance(self, now_ms):
        while self.slots and self.slots.keys()[0][0] <= now_ms:
            self.due += self.slots.popitem(0)[1]


class RingsFromCoarseWheels(WheelOverAStream):
    def start_afresh(self):
        self.wheel, self.last_read = WheelThatNeverMovesDown(), b"0"


def scheduling(change):
    class Misreads(JobStore):
        async def send(self, message, schedule):
            await super().send(message, change(schedule) if schedule.recurs else schedule)

    return Misreads


def one_turn_fewer(job):
    return Schedule(job.delay_ms, job.period_ms, job.repeat - 1, job.cron)


def one_turn_more(job):
    return Schedule(job.delay_ms, job.period_ms, job.repeat + 1, job.cron)


def cron_a_minute_on(job):
    return Schedule(job.delay_ms, job.period_ms, job.repeat, job.cron and "1,31 * * * *")


class SchedulesNextInTwoSteps(JobStore):
    async def ack(self, message):
        following = self.what_follows(self.job)
        self.what_follows = lambda job: ()
        try:
            await super().ack(message)
        finally:
            del self.what_follows
        if following:
            await self.redis("HSET", "messages", self.job.name, message.id)
            await self.redis("ZADD", self.key, *following)


class LooksThenSettles(Orders):
    """A payment and a closing can both find the order unpaid."""

    async def settle(self, order: int, outcome: str) -> bool:
        if not await self.redis("SISMEMBER", "unpaid", order):
            return False
        await self.redis("RPUSH", "ledger", f"{order} {outcome}")
        await self.redis("SREM", "unpaid", order)
        return True


class ClosesWhatIsPaid(Orders):
    async def ack(self, message):
        await self.redis("SADD", "unpaid", message)
        await super().ack(message)


class AcksBeforeItCloses(Orders):
    async def ack(self, message):
        await self.redis("ZREM", self.key, message)
        await self.settle(message, "closed")


class PaysAgainAfterAnError(Orders):
    async def pay(self, order):
        with suppress(CommandError):
            return await super().pay(order)
        return await super().pay(order)


@pytest.mark.parametrize(
    ("name", "bug", "anomaly"),
    [
        ("delay-zset", RemovesOnReceipt, "lost"),
        ("delay-zset", RoundsDownToSeconds, "early"),
        ("delay-zset", ClaimsForAMinute, "late"),
        ("delay-levels", MovesOnBeforeTheAck, "lost"),
        ("delay-levels", TwoQueuesToALevel, "out-of-order"),
        ("delay-wheel", ReadsOnlyWhatIsNew, "lost"),
        ("delay-wheel", RingsFromCoarseWheels, "early"),
        ("delay-scheduler", scheduling(one_turn_fewer), "lost"),
        ("delay-scheduler", scheduling(one_turn_more), "too-often"),
        ("delay-scheduler", scheduling(cron_a_minute_on), "late"),
        ("delay-scheduler", SchedulesNextInTwoSteps, "lost"),
        ("orders-idempotent", LooksThenSettles, "two-outcomes"),
        ("orders-idempotent", ClosesWhatIsPaid, "two-outcomes"),
        ("orders-idempotent", AcksBeforeItCloses, "no-outcome"),
        ("orders-idempotent", PaysAgainAfterAnError, "wrong-outcome"),
    ],
)
def test_a_planted_bug_is_caught(name, bug, anomaly):
    assert anomaly in first_anomalies(changed(name, bug))


def test_a_wheel_cannot_be_rebuilt_from_a_server_that_forgets():
    assert first_anomalies(changed("delay-wheel", system=SINGLE_FORGETFUL)) == {"lost"}


def test_a_wheel_rings_each_timer_at_the_first_advance_that_reaches_it():
    random, wheel, now_ms, waiting = Random(1), TimingWheel(), 12_345, set()
    for message in range(2000):
        timer = Timer(now_ms + random.randrange(10 ** random.randrange(1, 8)), message, b"")
        wheel.add(timer, now_ms)
        waiting.add(timer)
        wheel.advance(now_ms := now_ms + random.randrange(10 ** random.randrange(6)))
        assert set(wheel.due) == {each for each in waiting if each.due_ms <= now_ms}
        waiting.difference_update(wheel.due)
        wheel.due.clear()


def test_there_are_18_levels_from_a_second_to_two_hours():
    assert (len(LEVELS_MS), LEVELS_MS[0], LEVELS_MS[-1]) == (18, 1000, 7_200_000)


def test_hours_pass_in_a_few_dozen_polls():
    queue = setup("delay-scheduler")
    recording = queue.record(story_for(queue, do(0, "send after 10min every 1h repeat 1")))
    traces = trace_messages(recording)
    assert [(each.message, round(each.due_ms)) for each in traces] == [
        ("1, turn 1", 600_000),
        ("1, turn 2", 4_200_000),
    ]
    assert all(0 <= each.lateness_ms < 400 for each in traces)
    assert sum(event.type == "invoke" for event in recording.history) < 120


def test_a_trace_follows_a_message_past_a_consumer_that_crashed():
    queue = setup("delay-zset")
    crash = ClientCrash(host="client-1", trigger=Trigger(command="ZREM"))
    recording = queue.record(story_for(queue, do(0, "send after 100ms"), crash, do(1, "listen")))
    (trace,) = trace_messages(recording)
    assert [(hop.lane, hop.what) for hop in trace.hops] == [
        ("client-0", "sent"),
        ("client-0", "accepted"),
        ("client-1", "received"),
        ("client-1", "no answer to the acknowledgement"),
        ("client-3", "received"),
        ("client-3", "acknowledged"),
    ]


def test_a_message_may_come_before_its_sender_hears_that_it_is_sent():
    queue = setup("delay-zset")
    slow = Delay(host="client-0", trigger=Trigger(when="after", command="ZADD"), duration_ms=1000)
    story = story_for(queue, slow, do(0, "send after 100ms"), do(1, "listen"))
    (trace,) = trace_messages(queue.record(story))
    assert [hop.what for hop in trace.hops] == ["sent", "received", "acknowledged", "accepted"]
    assert 0 <= trace.lateness_ms < 400


def test_traces_are_bounded():
    queue = setup("delay-zset")
    recording = queue.record(story_for(queue, Burst(seed=1, count=450, spacing_ms=1)))
    assert len(trace_messages(recording)) == MAX_TRACES


def test_a_message_that_never_stops_coming_makes_no_progress():
    class NeverRemoves(ClaimThenRemove):
        async def receive(self):
            return number_in(await self.redis("ZRANGE", self.key, 0, 0), 0)

        async def ack(self, message):
            pass

    queue = changed("delay-zset", NeverRemoves)
    findings = replay(queue, story_for(queue, do(0, "send after 1s"))).result.findings
    assert {finding.anomaly for finding in findings} == {"early", "no-progress"}


def test_a_short_delay_behind_a_long_one_is_told_without_the_empty_polls():
    queue = setup("delay-dead-letter")
    story = story_for(queue, do(0, "send after 2h"), do(0, "send after 1s"))
    (finding,) = replay(queue, story).result.findings
    assert [moment.sentence.split(", ", 1)[1] for moment in finding.timeline.moments] == [
        "client 0 sends message 1, due after 2 h (it sends RPUSH).",
        "client 0 sends message 5, due after 1 s (it sends RPUSH).",
        "no fault is left, and all that was sent has arrived.",
        "client 3 starts to listen.",
        "client 3 receives message 1 (it sends EVAL, then LPOP).",
        "client 3 receives message 5 (it sends EVAL, then LPOP).",
    ]


@pytest.mark.parametrize(
    ("name", "anomalies"), [("delay-scheduler", []), ("delay-scheduler-requeue", ["late"])]
)
def test_a_failed_delivery_is_late_only_if_it_is_stored_again(name, anomalies):
    queue = setup(name)
    reset = Reset(host="client-1", trigger=Trigger(command="HGET"))
    story = story_for(queue, do(0, "send after 5s"), reset, do(1, "listen", gap_ms=5000))
    assert queue.run(story).anomalies == anomalies


def with_late_removal(send):
    late = Delay(host="client-0", trigger=Trigger(command="ZREM"), duration_ms=1000)
    return [do(0, send), late, do(0, "listen", gap_ms=300), do(1, "listen", gap_ms=300)]


def with_lost_claim(*operations):
    lost_reply = DropReply(host="client-1", trigger=Trigger(command="EVAL"), then="reset")
    return [*(do(0, each) for each in operations), lost_reply, do(1, "listen", gap_ms=300)]


@pytest.mark.parametrize(
    ("name", "steps", "anomalies"),
    [
        ("delay-zset-naive", with_late_removal("send after 100ms"), ["duplicate"]),
        ("delay-zset", with_lost_claim("send after 100ms", "send after 2h"), []),
        ("orders-idempotent", with_lost_claim("send after 100ms", "send after 30min", "pay"), []),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_story_ends_on_real_redis_as_it_does_in_the_simulation(need, name, steps, anomalies):
    queue = setup(name)
    real = replace(queue, world=open_world(WorldOptions(on="local", server=need("redis-server"))))
    for there in (queue, real):
        judgement = there.judge(there.record(story_for(queue, *steps, timeout_ms=30_000)))
        assert [finding.anomaly for finding in judgement.findings] == anomalies
        assert judgement.verdict != "unknown"
