"""Delay queues, and orders that are closed through one."""

from redquake_chaos.scenarios.claims import all_of, on_time, one_outcome_each
from redquake_chaos.scenarios.recipes.delay_dead_letter import DeadLetter
from redquake_chaos.scenarios.recipes.delay_levels import Levels
from redquake_chaos.scenarios.recipes.delay_scheduler import JobStore, StoresItAgain
from redquake_chaos.scenarios.recipes.delay_wheel import WheelOverAStream
from redquake_chaos.scenarios.recipes.delay_zset import ClaimThenRemove, LookThenRemove
from redquake_chaos.scenarios.recipes.orders import Orders
from redquake_chaos.scenarios.scenario import Scenario, Weakness
from redquake_chaos.scenarios.workloads.delays import BOUND_MS, DelayWorkload
from redquake_chaos.scenarios.workloads.orders import OrderWorkload
from redquake_checkers.delays.schedule import Schedule
from redquake_worlds.systems import SINGLE
from redquake_worlds.systems.redis import SINGLE_ALWAYS

_SECOND, _MINUTE, _HOUR = 1000, 60_000, 3_600_000

_MIXED = tuple(map(Schedule, (100, _SECOND, 3 * _SECOND, 10 * _MINUTE, 2 * _HOUR)))
_LEVELS = tuple(map(Schedule, (_SECOND, 5 * _SECOND, _MINUTE, 2 * _HOUR)))
_JOBS = (
    Schedule(5 * _SECOND),
    Schedule(delay_ms=100, period_ms=100, repeat=1),
    Schedule(delay_ms=5 * _SECOND, period_ms=_SECOND, repeat=2),
    Schedule(delay_ms=10 * _MINUTE, period_ms=_HOUR, repeat=1),
    Schedule(cron="*/30 * * * *", repeat=1),
)
_TIMES_TO_PAY = tuple(map(Schedule, (100, _SECOND, 30 * _MINUTE)))

_CRASHES = ("client-crash", "crash")
_AT_LEAST_ONCE = on_time("at-least-once", BOUND_MS)
_EXACTLY_ONCE = on_time("exactly-once", BOUND_MS)

SCENARIOS = (
    Scenario(
        "delay-zset-naive",
        SINGLE,
        DelayWorkload(LookThenRemove, "ZRANGEBYSCORE, handle, then ZREM", _MIXED),
        faults=("delay",),
        claim=_EXACTLY_ONCE,
        breaks=Weakness(
            "duplicate", "Until one consumer's ZREM arrives, any other finds the same message due."
        ),
    ),
    Scenario(
        "delay-zset",
        SINGLE_ALWAYS,
        DelayWorkload(ClaimThenRemove, "a sorted set; claim by script, acknowledge", _MIXED),
        faults=("client-crash", "drop-reply", "crash", "partition"),
        claim=_AT_LEAST_ONCE,
    ),
    Scenario(
        "delay-dead-letter",
        SINGLE,
        DelayWorkload(DeadLetter, "RabbitMQ's time to live and dead letter; mixed delays", _MIXED),
        faults=(),
        claim=_EXACTLY_ONCE,
        breaks=Weakness(
            "late",
            "A documented limit: a message expires only at the head of its queue, "
            "so a short delay waits behind a long one.",
        ),
    ),
    Scenario(
        "delay-levels",
        SINGLE_ALWAYS,
        DelayWorkload(Levels, "RocketMQ's 18 levels", _LEVELS),
        faults=_CRASHES,
        claim=on_time("at-least-once", BOUND_MS, ordered=True),
    ),
    Scenario(
        "delay-wheel",
        SINGLE_ALWAYS,
        DelayWorkload(WheelOverAStream, "Kafka's timing wheel, rebuilt from a stream", _MIXED),
        faults=_CRASHES,
        claim=_AT_LEAST_ONCE,
    ),
    Scenario(
        "delay-scheduler",
        SINGLE_ALWAYS,
        DelayWorkload(JobStore, "ActiveMQ's job store; a failed delivery is tried again", _JOBS),
        faults=_CRASHES,
        claim=_AT_LEAST_ONCE,
    ),
    Scenario(
        "delay-scheduler-requeue",
        SINGLE,
        DelayWorkload(StoresItAgain, "the job store; a failed delivery is stored again", _JOBS),
        faults=("reset", "partition"),
        claim=_AT_LEAST_ONCE,
        breaks=Weakness(
            "late", "A job whose delivery fails is stored again, and waits its whole delay anew."
        ),
    ),
    Scenario(
        "orders-idempotent",
        SINGLE_ALWAYS,
        OrderWorkload(
            Orders, "unpaid orders closed by a delay queue, racing payment", _TIMES_TO_PAY
        ),
        faults=("client-crash", "drop-reply", "crash", "pause"),
        claim=all_of([one_outcome_each(BOUND_MS), _AT_LEAST_ONCE]),
    ),
)
