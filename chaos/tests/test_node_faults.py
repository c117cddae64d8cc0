"""Faults on nodes and between them, as clients see them and as they are told."""

import dataclasses

import pytest

from chaos.tests.setups import acquire, release, setup, story
from redquake_chaos.actors.client import CommandError, ErrorReply
from redquake_chaos.execute.setup import Setup
from redquake_chaos.execute.validation import validate
from redquake_chaos.execute.worker import outcome_of
from redquake_chaos.narrate.timeline import tell
from redquake_chaos.replay import replay
from redquake_core.chaos import Settings
from redquake_core.errors import UsageError
from redquake_core.steps import (
    Await,
    ClockJump,
    Crash,
    Delay,
    Operation,
    Partition,
    Pause,
    PowerLoss,
    Reset,
    Trigger,
)
from redquake_worlds.sim.programs import PROGRAMS, Running, start_server
from redquake_worlds.sim.world import SIM

IMPATIENT = Settings(timeout_ms=500)
ISOLATE_PRIMARY = Partition(host="primary", peers=("nodes",), duration_ms=2500)


def run(name, *steps):
    abridged = dataclasses.replace(setup(name), to_the_end=False)
    return abridged.record(story(*steps, scenario=name, settings=IMPATIENT))


def ends(name, *steps):
    events = [each for each in run(name, *steps).history if each.process != "nemesis"]
    return [(event.type, event.error) for event in events if event.type != "invoke"]


def told(name, *steps):
    recording = setup(name).record(story(*steps, scenario=name))
    timeline = tell(recording, setup(name).scenario.workload, None)
    return " ".join(moment.sentence for moment in timeline.moments)


OK, HELD = ("ok", None), ("fail", "held")


@pytest.mark.parametrize(("fault", "gives_up_ms"), [(Crash, 1), (PowerLoss, 500)])
def test_a_crashed_node_refuses_and_one_without_power_is_silent(fault, gives_up_ms):
    last = run("lock-token", fault(host="server", duration_ms=900), acquire(0)).history[-1]
    assert (last.type, last.error) == ("fail", "could not connect")
    assert last.time / 1e6 == pytest.approx(gives_up_ms, abs=0.6)


def test_after_a_power_loss_an_old_connection_is_reset_when_it_is_next_used():
    outage = PowerLoss(host="server", duration_ms=10, gap_ms=100)
    steps = acquire(0), outage, release(0, gap_ms=100), acquire(0)
    assert ends("lock-token-fsync", *steps) == [OK, ("info", "connection lost"), HELD]


@pytest.mark.parametrize(
    ("name", "fault", "second"),
    [
        ("lock-token-restart", Crash, OK),
        ("lock-token-everysec", Crash, HELD),
        ("lock-token-fsync", PowerLoss, HELD),
    ],
)
def test_what_a_restart_keeps(name, fault, second):
    outage = fault(host="server", duration_ms=10, gap_ms=100)
    assert ends(name, acquire(0), outage, acquire(1, gap_ms=100)) == [OK, second]


def test_a_power_loss_can_wait_for_a_sync_and_the_write_is_never_acknowledged():
    outage = PowerLoss(host="server", duration_ms=900, trigger=Trigger(command="FSYNC"))
    assert ends("lock-token-fsync", outage, acquire(0)) == [("info", "timed out")]


def test_a_clock_that_jumped_stays_so_through_a_restart():
    jump = ClockJump(host="server", by_ms=3000, gap_ms=10)
    steps = acquire(0), jump, Crash(host="server", duration_ms=10), acquire(1, gap_ms=100)
    assert ends("lock-token-fsync", *steps) == [OK, OK]


def test_a_clock_that_was_set_back_is_no_lock_that_is_never_freed():
    slow = story(acquire(0), ClockJump(host="server", by_ms=-5000, gap_ms=10), acquire(1))
    token = setup("lock-token")
    assert token.judge(token.record(slow)).verdict == "valid"


def test_a_role_names_whoever_has_it_when_the_step_comes():
    stop = Crash(host="primary", duration_ms=2000)
    recording = run("lock-token-failover", stop, Await(), stop)
    first, second = (event.value["host"] for event in recording.elections)
    assert first == "server-1" != second
    assert [strike.fault.host for strike in recording.began] == [first, second]


def test_a_wait_for_an_election_has_a_limit():
    history = run("lock-token-failover", Await(limit_ms=300), acquire(0, gap_ms=50)).history
    assert history[1].time == 350_000_000


@pytest.mark.parametrize(
    ("cut", "elections"),
    [
        (ISOLATE_PRIMARY, 1),
        (Partition(host="primary", direction="outbound", duration_ms=2000), 1),
        (Partition(host="primary", also=("sentinel-1", "sentinel-2"), duration_ms=2000), 0),
        (Partition(host="primary", peers=("sentinel-1",), duration_ms=2000), 0),
    ],
)
def test_a_primary_is_replaced_only_if_a_quorum_loses_it(cut, elections):
    assert len(run("lock-token-failover", cut, Await(limit_ms=1900)).elections) == 1 + elections


def test_a_link_between_nodes_can_be_late():
    ack = Trigger(when="after", command="REPLCONF", peer="primary")
    steps = (
        Delay(host="replica-1", trigger=ack, duration_ms=500),
        Operation(client=2, do="write", gap_ms=1100),
        Operation(client=0, do="read", gap_ms=100),
        Operation(client=1, do="read", gap_ms=100),
    )
    history = run("replica-read", *steps).history
    assert [each.value for each in history if (each.type, each.f) == ("ok", "read")] == [None, 3]


def test_a_transfer_never_goes_on_over_a_new_connection_that_watches_nothing():
    transfer = Operation(client=0, do="transfer a b")
    recording = run(
        "txn-bank-watch", Reset(host="client-0", trigger=Trigger(command="MGET")), transfer
    )
    assert recording.history[-1].type == "info"
    assert "EXEC" not in [command for *_, command in recording.commands]


def test_a_watchdog_keeps_the_lock_until_the_last_release():
    steps = [acquire(0), acquire(0), release(0), acquire(1, gap_ms=5000), release(0, gap_ms=10)]
    history = run("lock-reentrant", *steps, acquire(1, gap_ms=10)).history
    assert [each.type for each in history if each.process == 1] == [
        "invoke",
        "fail",
        "invoke",
        "ok",
    ]
    assert sum((each.type, each.f) == ("ok", "extend") for each in history) == 7


@pytest.mark.parametrize(
    ("down", "outcome"), [(2, OK), (3, ("info", "no majority answered in time"))]
)
def test_redlock_needs_a_majority(down, outcome):
    also = tuple(f"server-{number}" for number in range(2, down + 1))
    assert ends("redlock", Pause(host="server-1", also=also, duration_ms=5000), acquire(0)) == [
        outcome
    ]


@pytest.mark.parametrize(
    ("error", "requests", "outcome"),
    [
        (CommandError("could not connect"), 0, "fail"),
        (CommandError("timed out"), 1, "info"),
        (ErrorReply("SET", "READONLY no"), 1, "fail"),
        (ErrorReply("SET", "READONLY no"), 2, "info"),
        (ErrorReply("EVAL", "READONLY no"), 1, "info"),
        (ErrorReply("EXEC", "EXECABORT no"), 1, "fail"),
        (ErrorReply("EXEC", "WRONGTYPE no"), 1, "info"),
    ],
)
def test_only_what_surely_had_no_effect_fails(error, requests, outcome):
    assert outcome_of(error, requests) == outcome


async def cannot_read_its_disk(boot):
    if boot.host.disk.names():
        raise ValueError("the log is damaged")
    return await start_server(boot)


async def never_listens_again(boot):
    return Running() if boot.host.disk.names() else await start_server(boot)


@pytest.mark.parametrize(
    ("program", "anomaly", "words"),
    [
        (cannot_read_its_disk, "node-died", "ValueError in cannot_read_its_disk"),
        (never_listens_again, "no-progress", "Its last try ended with: could not connect."),
    ],
)
def test_a_node_that_does_not_come_back_is_a_finding_even_where_any_anomaly_is_expected(
    monkeypatch, program, anomaly, words
):
    monkeypatch.setitem(PROGRAMS, "server", program)
    durable = setup("txn-single").scenario.system
    scenario = dataclasses.replace(setup("txn-pipeline").scenario, system=durable)
    append = Operation(client=0, do="txn append x")
    crash = Crash(host="server", duration_ms=10, gap_ms=100)
    result = replay(Setup(scenario, SIM), story(append, crash)).result
    (finding,) = result.findings
    assert (finding.anomaly, result.exit_code) == (anomaly, 1)
    assert words in " ".join(finding.explanation)
    assert finding.timeline.moments[-1].kind == "culprit"


@pytest.mark.parametrize(
    ("name", "fault", "words"),
    [
        ("lock-token", Crash(host="server", duration_ms=5), "the server restarts, with no data"),
        ("lock-token", ClockJump(host="server", by_ms=-5), "the server jumps back by 5 ms"),
        (
            "redlock",
            PowerLoss(host="server-1", also=("server-3",), duration_ms=5),
            "servers 1 and 3 lose power",
        ),
        (
            "replica-read",
            Partition(host="primary", peers=("replica-1",), duration_ms=5),
            "cut off from replica 1 for 5 ms; replica 2 still reaches both sides",
        ),
        ("txn-failover", ISOLATE_PRIMARY, "the primary (server 1) is cut off from the other nodes"),
    ],
)
def test_every_fault_has_words(name, fault, words):
    assert words in told(name, fault)


@pytest.mark.parametrize(
    ("name", "step", "message"),
    [
        ("lock-token", Await(), "unknown event 'election'"),
        ("lock-token", Crash(host="client-0", duration_ms=1), "unknown node 'client-0'"),
        ("redlock", Reset(host="server-1", also=("server-9",)), "unknown host 'server-9'"),
        ("redlock", Reset(host="server-1", trigger=Trigger(peer="moon")), "unknown host 'moon'"),
        ("redlock-no-release", Delay(host="server-1", duration_ms=51), "at most 50 ms"),
    ],
)
def test_a_story_that_makes_no_sense_is_refused(name, step, message):
    with pytest.raises(UsageError, match=message):
        validate(story(step), setup(name))
