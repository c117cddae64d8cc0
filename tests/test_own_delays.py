"""`delay_scenario`, over code on plain redis-py, and `redquake check` on what it records."""

import json
import time
from pathlib import Path

import pytest
import redis
import redis.asyncio
from croniter import croniter

import redquake
from chaos.tests.setups import setup
from chaos.tests.trials import do, first_anomalies, story_for
from redquake_chaos.execute.setup import Setup
from redquake_chaos.scenarios.user.sources import scenarios_in
from redquake_core.history import encode_history
from redquake_worlds.sim.world import SIM

EXAMPLE = Path(__file__).parents[1] / "examples" / "delay_queues.py"


@pytest.mark.slow
def test_the_examples_scenarios_do_as_they_say():
    forgetful, reliable = scenarios_in(EXAMPLE).values()
    assert first_anomalies(Setup(forgetful, SIM)) == {"lost"}
    result = redquake.verify(reliable, seed=1, runs=8)
    assert sum(result.faults.values()) > 8
    assert max(trace.due_ms for trace in result.evidence.messages) >= 600_000


class Recurring:
    """It stores every turn at once."""

    extra_turns = 0

    def __init__(self, env):
        self.redis = redis.asyncio.Redis.from_url(env.url)

    async def send(self, message, delay_s, period_s=0, cron=None, repeat=0):
        start_s = time.time() + delay_s
        matches = cron and croniter(cron, start_s)
        for turn in range(repeat + 1 + self.extra_turns * bool(repeat)):
            due_s = matches.get_next(float) if cron else start_s + turn * period_s
            await self.redis.zadd("later", {f"{message} {turn + 1}": due_s})

    async def receive(self):
        for member in await self.redis.zrangebyscore("later", 0, time.time(), start=0, num=1):
            if await self.redis.zrem("later", member):
                message, turn = member.split()
                return message, int(turn)
        return None


class OnceTooOften(Recurring):
    extra_turns = 1


@pytest.mark.parametrize(("queue", "anomalies"), [(Recurring, []), (OnceTooOften, ["too-often"])])
@pytest.mark.parametrize("recurring", [{"period_s": 90}, {"cron": "0 0 * * *"}])
def test_async_code_whose_messages_recur(queue, anomalies, recurring):
    scenario = redquake.delay_scenario(queue, delays_s=[2], promise="exactly-once", **recurring)
    there = Setup(scenario, SIM)
    sends = [do(0, operation) for operation in scenario.workload.sends]
    recording = there.record(story_for(there, *sends))
    assert [each.anomaly for each in there.judge(recording).findings] == anomalies
    turns = [each for each in recording.history if each.f == "receive" and type(each.value) is dict]
    assert len(turns) == 4 + queue.extra_turns


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"delays_s": 5}, "delays_s takes a list"),
        ({"delays_s": []}, "from 1 to 30 delays"),
        ({"delays_s": [-1]}, "a delay must be from 0"),
        ({"delays_s": ["1s"]}, "a delay must be from 0"),
        ({"bound_s": 0}, "bound_s must be from 0.1"),
        ({"period_s": float("nan")}, "period_s must be from"),
        ({"cron": "now and then"}, "the cron line 'now and then' cannot be used"),
        ({"promise": "soon"}, "promise must be at-most-once"),
        ({"lease_s": 2}, "no option lease_s="),
    ],
)
def test_a_wrong_option_is_refused(options, cause):
    with pytest.raises(redquake.UsageError, match=cause):
        redquake.delay_scenario(Recurring, **options)


def test_a_recorded_history_is_judged_by_the_command_line(redquake, tmp_path):
    queue = setup("delay-dead-letter")
    recording = queue.record(story_for(queue, do(0, "send after 10min"), do(0, "send after 1s")))
    (tmp_path / "history.jsonl").write_bytes(encode_history(recording.history))
    command = "check", "history.jsonl", "--model", "delay", "--promise", "exactly-once", "--json"
    strict = redquake(*command, "--bound-ms", 3000)
    assert strict.returncode == 1
    assert json.loads(strict.stdout)["results"][0]["findings"][0]["anomaly"] == "late"
    assert redquake(*command, "--bound-ms", 700_000).returncode == 0
