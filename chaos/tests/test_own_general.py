"""`scenario`, and what becomes of errors in a user's code."""

import asyncio
import threading

import pytest
import redis

import redquake
from chaos.tests.actors import anomalies_in_a_batch, connect, endings, result, run, run_calls
from redquake_chaos.scenarios.catalogue import scenario_named
from redquake_core.errors import UsageError
from redquake_core.steps import ClientCrash, DropReply, Operation, Trigger


def raising(error):
    def run():
        raise error

    return run


class Busy(Exception):
    pass


@pytest.mark.parametrize(
    "error",
    [redis.ConnectionError(), TimeoutError(), Busy(), ExceptionGroup("all", [Busy(), Busy()])],
)
def test_known_and_listed_errors_make_an_operation_info(error):
    recording, anomalies = run_calls(raising(error), errors=[Busy])
    assert (endings(recording)[0].type, anomalies) == ("info", [])


@pytest.mark.parametrize(
    "error",
    [
        Busy(),
        redis.DataError(),
        SystemExit(),
        StopIteration(),
        asyncio.CancelledError(),
        ExceptionGroup("some", [TimeoutError(), KeyError()]),
    ],
)
def test_any_other_is_a_finding_with_its_traceback(error):
    recording, anomalies = run_calls(raising(error))
    assert anomalies == ["client-error"]
    assert "raise error" in recording.traceback
    assert "redquake_" not in recording.traceback


def test_refused_makes_it_fail():
    recording, _ = run_calls(raising(redquake.Refused("sold out")))
    assert (endings(recording)[0].type, endings(recording)[0].error) == ("fail", "sold out")


@pytest.mark.parametrize(("error", "expected"), [(KeyError, ["client-error"]), (TimeoutError, [])])
def test_errors_in_the_background_are_judged_alike(error, expected):
    async def fail():
        raise error

    async def in_a_task(client):
        client.append(asyncio.create_task(fail()))

    def in_a_thread():
        threading.Thread(target=raising(error)).start()

    assert run_calls(in_a_thread)[1] == expected
    assert run_calls(in_a_task, factory=lambda env: [])[1] == expected


def test_a_factory_that_a_fault_strikes_is_tried_again():
    scenario = redquake.scenario(
        lambda env: connect(env).ping(), {"call": lambda built: built}, invariant=lambda: True
    )
    lost = DropReply(host="client-0", trigger=Trigger(command="PING"), then="reset")
    recording, _ = run(scenario, lost, *[Operation(client=0, do="call")] * 2)
    assert [event.type for event in endings(recording)] == ["info", "ok"]


def test_a_call_that_never_returns_is_shown_where_it_waits():
    def wait():
        threading.Event().wait()

    recording, anomalies = run_calls(wait)
    assert anomalies == ["client-stuck"]
    assert "threading.Event().wait()" in recording.traceback
    with pytest.raises(UsageError, match="even with no fault, a call never returns"):
        anomalies_in_a_batch(redquake.scenario(connect, [wait], invariant=lambda: True))


def test_code_that_does_not_replay_is_reported(tmp_path):
    def count():
        with (tmp_path / "calls").open("a") as calls:
            return calls.write(".") + calls.tell()

    scenario = redquake.scenario(connect, [count], invariant=lambda: True)
    with pytest.raises(UsageError, match="does not replay"):
        anomalies_in_a_batch(scenario)


def test_results_become_plain_data():
    assert result(lambda: {b"k": ({2, 1}, b"\xff")}) == {"k": [[1, 2], "\xff"]}
    assert run_calls(object)[1] == ["client-error"]


def test_a_record_survives_the_crash_and_reaches_the_invariant():
    def charge(r, env):
        env.record("charge", b"order-1")
        r.set("charged", 1)

    def in_step(r, records):
        assert records["charge"] == [] or r.exists("charged"), f"unmarked: {records['charge']}"

    scenario = redquake.scenario(connect, [charge], invariant=in_step)
    call, crash = Operation(client=0, do="charge"), ClientCrash(host="client-0", trigger=Trigger())
    assert run(scenario, call)[1] == []
    recording, anomalies = run(scenario, crash, call)
    assert anomalies == ["invariant"], recording.traceback
    assert recording.history[-1].value == "unmarked: ['order-1']"


def test_setup_comes_before_any_fault_and_final_operations_last():
    scenario = redquake.scenario(
        connect,
        {"take": lambda r: r.decr("left")},
        setup=lambda r: r.set("left", 10),
        final=["take"],
        invariant=lambda r: r.get("left") == b"9",
    )
    assert run(scenario, ClientCrash(host="client-0"))[1] == []
    assert run(scenario, Operation(client=1, do="take"))[1] == ["invariant"]


def write(r, value):
    r.set("x", value)


def read(r):
    return r.get("x")


def write_behind(r, value):
    threading.Timer(0.05, r.set, ["x", value]).start()


def step_of_a_register(state, call):
    if call.f == "write":
        return [str(call.input)]
    return [state] if call.crashed or call.output == state else []


@pytest.mark.parametrize("model", ["cas-register", redquake.Model(None, step_of_a_register)])
def test_a_model_passes_a_register_and_catches_a_late_write(model):
    def anomalies(writer):
        operations = {"write": writer, "read": read}
        return anomalies_in_a_batch(
            redquake.scenario(connect, operations, model=model, faults=["delay"]), stories=8
        )

    assert anomalies(write) == set()
    assert anomalies(write_behind) == {"not-linearizable"}


def test_values_come_from_a_list_or_a_function():
    def inputs(source):
        operations = {"call": lambda value: value}
        scenario = redquake.scenario(
            connect, operations, values={"call": source}, invariant=lambda: True
        )
        recording, _ = run(scenario, *[Operation(client=0, do="call")] * 20)
        return [event.value for event in endings(recording)]

    assert set(inputs([1, 5])) == {1, 5}
    assert len(set(inputs(lambda random, unique: f"order-{unique}"))) == 20


def test_redis_pys_default_client_applies_an_increment_twice():
    assert anomalies_in_a_batch(scenario_named("retry-increment")) == {"applied-twice"}


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"operations": {"oops": lambda r: r.execute_command("GET")}}, "no oops|no operation"),
        ({"invariant": lambda records: True}, "env.record was never called"),
        ({"setup": lambda r: r.execute_command("GET")}, "setup ended with ResponseError"),
        ({"invariant": None, "model": "cas-register"}, "nothing was read back"),
    ],
)
def test_a_search_that_tested_nothing_does_not_pass(arguments, reason):
    usual = {"operations": [write], "invariant": lambda: True, "faults": []}
    with pytest.raises(AssertionError, match=f"no verdict.*({reason})"):
        redquake.verify(redquake.scenario(connect, **usual | arguments), runs=2, seed=1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"system": "sentinels"}, "no system called 'sentinels'; choose from single"),
        ({"faults": ["reshard"]}, "no fault 'reshard'"),
        ({"faults": ["reshard"], "system": "cluster"}, "needs the keys"),
        ({"fault": ["pause"]}, "no option fault="),
        ({"errors": [ValueError()]}, "classes of exception"),
        ({"clients": 0}, "clients must be"),
        ({"name": "a::b"}, "name must be"),
        ({"lease_s": 2000}, "lease_s must be from"),
        ({"invariant": None}, "needs a claim"),
        ({"model": "register"}, "unknown model"),
        ({"operations": []}, "at least one"),
        ({"operations": [lambda: 1, lambda: 2]}, "cannot name an operation"),
        ({"operations": {"put": lambda r, key: 1}}, "not `key`"),
        ({"final": ["drain"]}, "no operation 'drain'"),
        ({"values": {"read": [1]}}, "a parameter `value`"),
    ],
)
def test_a_wrong_scenario_is_refused_at_once(arguments, cause):
    with pytest.raises(UsageError, match=cause):
        redquake.scenario(connect, **{"operations": [read], "invariant": read} | arguments)
