"""`queue_scenario`, `sale_scenario` and `rate_limit_scenario`, over code on plain redis-py."""

from pathlib import Path
from types import SimpleNamespace

import pytest
import redis
import redis.asyncio

import redquake
from chaos.tests.trials import first_anomalies
from redquake_chaos.execute.setup import Setup
from redquake_chaos.scenarios.user.sources import scenarios_in
from redquake_worlds.sim.world import SIM

EXAMPLE = Path(__file__).parents[1] / "examples" / "queues_and_limits.py"


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def verified(scenario, runs):
    return redquake.verify(scenario, seed=1, runs=runs)


def holds(scenario):
    result = verified(scenario, runs=24)
    return result.stories_judged > 7 and sum(result.faults.values()) > 15


def breaks_with(scenario):
    """Shrinking would take most of the time."""
    return first_anomalies(Setup(scenario, SIM))


def connect(env):
    return redis.Redis.from_url(env.url, socket_timeout=1)


@pytest.fixture(scope="module")
def example():
    return scenarios_in(EXAMPLE)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("wrong", "anomaly", "right"),
    [
        ("forgetful", "lost", "reliable"),
        ("hasty", "oversold", "careful"),
        ("windowed", "over-limit", "sliding"),
    ],
)
def test_the_examples_wrong_design_breaks_and_its_right_one_holds(example, wrong, anomaly, right):
    assert breaks_with(example[wrong]) == {anomaly}
    assert holds(example[right])


def list_queue(env, pop="lpop"):
    client = connect(env)
    return SimpleNamespace(
        send=lambda message: client.rpush("jobs", message),
        receive=lambda: getattr(client, pop)("jobs"),
    )


def test_a_list_keeps_its_order_and_a_stack_does_not():
    terms = {"promise": "at-most-once", "ordered": True, "faults": ["client-crash"], "clients": 2}
    assert holds(redquake.queue_scenario(list_queue, **terms))
    stack = redquake.queue_scenario(lambda env: list_queue(env, "rpop"), **terms)
    assert breaks_with(stack) == {"out-of-order"}


@pytest.mark.slow
def test_a_client_that_resends_makes_duplicates():
    def resending_queue(env):
        client = redis.asyncio.Redis(host=env.host, port=env.port, socket_timeout=1)
        return SimpleNamespace(
            send=lambda message: client.rpush("jobs", message), receive=lambda: client.lpop("jobs")
        )

    terms = {"promise": "at-most-once", "faults": ["drop-reply"]}
    assert breaks_with(redquake.queue_scenario(resending_queue, **terms)) == {"duplicate"}


def two_step_sale(env):
    client = connect(env)
    return SimpleNamespace(
        open=lambda stock: client.set("left", stock),
        buy=lambda order: client.decr("left") >= 0 and client.sadd("orders", order),
        left=lambda: client.get("left"),
        orders=lambda: client.smembers("orders"),
    )


def test_a_unit_without_an_order_is_unaccounted_for():
    sale = redquake.sale_scenario(two_step_sale, faults=["client-crash"])
    assert breaks_with(sale) == {"unaccounted"}


def test_a_large_burst_is_used_up_in_one_step():
    def one_too_many(env):
        client = connect(env)
        return SimpleNamespace(allow=lambda: client.incr("used") <= 31)

    limit = redquake.rate_limit_scenario(
        one_too_many, burst=30, rate=0, faults=[], breaks="any", clients=1
    )
    (finding,) = verified(limit, runs=3).findings
    assert [step.do for step in finding.steps] == ["request 31 times"]
    assert len(finding.timeline.moments) < 5


def test_a_sale_that_never_opens_has_no_verdict():
    def keyless(env):
        sale = two_step_sale(env)
        sale.open = lambda stock: connect(env).execute_command("SET", stock)
        return sale

    with pytest.raises(AssertionError, match=r"every open ended with .*wrong number"):
        verified(redquake.sale_scenario(keyless), runs=2)


def with_methods(**answers):
    methods = {name: lambda *_, answer=answer: answer for name, answer in answers.items()}
    return lambda env: SimpleNamespace(**methods)


@pytest.mark.parametrize(
    ("constructor", "methods", "terms", "message"),
    [
        ("queue", {"send": None}, {}, "which has no receive"),
        ("queue", {"send": None, "receive": ("jobs", "1")}, {}, "a message or None, not a tuple"),
        ("queue", {"send": None, "receive": None, "ack": None}, {}, "so give lease_s="),
        ("queue", {}, {"promise": "once"}, "promise must be at-most-once, at-least-once or"),
        ("sale", {}, {"stock": 0}, "stock must be from 1 to 1000"),
        ("sale", {"open": None, "buy": False, "left": "few"}, {}, "left must give a number"),
        ("rate_limit", {}, {"burst": 3, "rate": "fast"}, "rate must be a number"),
        ("rate_limit", {"allow": [0, 3]}, {"burst": 3, "rate": 1}, "allow must give True or False"),
    ],
)
def test_wrong_use_is_named(constructor, methods, terms, message):
    with pytest.raises(redquake.UsageError, match=message):
        verified(getattr(redquake, f"{constructor}_scenario")(with_methods(**methods), **terms), 2)
