"""The recipes mean the same on real Redis, in real time."""

from dataclasses import replace

import pytest

from chaos.tests.trials import changed, do, story_for
from redquake_chaos.scenarios.recipes.limiters import FunnelInAScript
from redquake_core.steps import Delay, DropReply, Reset, Trigger
from redquake_worlds.options import WorldOptions
from redquake_worlds.registry import open_world

PATIENT = {"lease_ms": 100, "timeout_ms": 30_000}


def taken_and_dropped(command):
    lost_reply = DropReply(host="client-0", trigger=Trigger(command=command), then="reset")
    return [lost_reply, do(0, "send"), do(0, "send"), do(0, "receive"), do(0, "receive")]


def overtaken(operation, last_command):
    late = Delay(host="client-0", trigger=Trigger(command=last_command), duration_ms=1000)
    return [late, do(0, operation), do(1, operation, gap_ms=100), *[do(1, operation)] * 3]


@pytest.mark.parametrize(
    ("setup", "steps", "anomalies"),
    [
        (changed("queue-list"), taken_and_dropped("BLPOP"), ["lost"]),
        (changed("queue-ack"), taken_and_dropped("BLMOVE"), []),
        (changed("queue-stream"), taken_and_dropped("XREADGROUP"), []),
        (changed("queue-priority"), [do(0, "enqueue 2"), do(0, "enqueue 1"), do(0, "dequeue")], []),
        (changed("pubsub-disconnect"), [do(1, "send")], []),
        (changed("pubsub-disconnect"), [Reset(host="client-0"), do(1, "send")], ["lost"]),
        (changed("sale-check-then-take"), overtaken("buy", "DECR"), ["oversold"]),
        (changed("sale-script"), overtaken("buy", "EVAL"), []),
        (changed("limit-funnel", FunnelInAScript), [do(0, "request")] * 30, []),
    ],
    ids=lambda each: each.scenario.name if hasattr(each, "scenario") else "",
)
def test_a_story_ends_as_it_does_in_the_simulation(need, setup, steps, anomalies):
    real = replace(setup, world=open_world(WorldOptions(on="local", server=need("redis-server"))))
    story = story_for(setup, *steps, **PATIENT)
    for there in (setup, real):
        judgement = there.judge(there.record(story))
        assert [finding.anomaly for finding in judgement.findings] == anomalies
        assert judgement.verdict != "unknown"
