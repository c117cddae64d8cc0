"""Planted bugs are found, once each, and shrunk to their shortest story."""

import shlex
import socket
import sys
from contextlib import ExitStack, closing

import pytest

from conformance.tests.conftest import PLANTED_SERVER
from conformance.tests.plans import first_finding, search
from conformance.tests.stories import story
from redquake_conformance.oracle.lockstep.run import ReadBack
from redquake_conformance.setup.opening import TargetSpec, open_target
from redquake_conformance.story.steps import REPLICA
from redquake_conformance.target import process
from redquake_conformance.target.bundled import bundled_target
from redquake_conformance.target.survey import survey
from redquake_conformance.triage.causes import Cause
from redquake_conformance.triage.findings import script_of
from redquake_conformance.triage.investigation import Investigator
from redquake_conformance.triage.reproducer import PATIENT, Reproducer, Trial
from redquake_core.errors import UsageError


@pytest.mark.slow
@pytest.mark.parametrize(
    ("bug", "groups", "title", "commands"),
    [
        ("SETBIT:loses-ttl", ["bitmap"], "SETBIT loses the TTL", "SET EXPIRE SETBIT PTTL"),
        ("COPY:shares", ["generic", "set"], "COPY makes two keys share one value", None),
        ("XDEL:missed-by-watch", ["transactions", "stream"], "WATCH misses XDEL", None),
        ("RPUSH:wakes-the-last", ["list"], None, None),
        ("GEOADD:ignores-xx", ["geo"], "GEOADD with XX leaves the wrong value", "GEOADD TYPE"),
    ],
)
def test_the_search_finds(planted, bug, groups, title, commands):
    finding = first_finding(TargetSpec(planted(bug)), groups)
    assert bug.partition(":")[0] in [step.command[0] for step in finding.steps]
    assert len(finding.steps) <= 5
    assert title in (None, finding.title)
    assert commands in (None, " ".join(step.command[0] for step in finding.steps))


@pytest.mark.parametrize(
    ("bug", "noisy", "shortest"),
    [
        (
            "LREM:from-head",
            "SADD k1 x; RPUSH k3 p q r p; 1: GET k2; LPUSH k3 z; 1: LREM k3 -1 p; LLEN k3",
            ["RPUSH k1 a 1 a", "LREM k1 -1 a", "LRANGE k1 0 -1"],
        ),
        (
            "SET:ignores-keepttl-with-get",
            "SETEX k4 5000 xyz; 1: APPEND k4 q; set k4 v xx keepttl get",
            ["SETEX k1 1000 a", "SET k1 a KEEPTTL GET", "PTTL k1"],
        ),
        (
            "ZCOUNT:open-max",
            "ZADD k2 5 m 1 n; MULTI; ZCARD k2; ZCOUNT k2 -inf (1; EXEC",
            ["ZADD k1 1 a", "ZCOUNT k1 1 (1"],
        ),
    ],
)
def test_a_story_shrinks_to_its_least(planted, bug, noisy, shortest):
    with open_target(TargetSpec(planted(bug))) as target:
        reproducer = Reproducer(target)
        (candidate,) = reproducer.run(story(noisy), Trial(ReadBack.NONE, PATIENT))
        found = Investigator(reproducer).investigate(candidate)
    assert list(script_of([*found.steps, *found.read])) == shortest


def test_a_size_limit_is_found_exactly(planted):
    with open_target(TargetSpec(planted("HDEL:wrong-past-128"))) as target:
        reproducer = Reproducer(target)
        fields = " ".join(f"f{number} v" for number in range(300))
        (candidate,) = reproducer.run(
            story(f"HSET k1 {fields}; HDEL k1 f7"), Trial(ReadBack.NONE, PATIENT)
        )
        found = Investigator(reproducer).investigate(candidate)
    assert len(found.steps[0].command) == 2 + 2 * 129


@pytest.mark.usefixtures("without_probing")
def test_each_cause_is_reported_once_and_the_worst_comes_first(planted):
    url = planted("GETDEL:simple-string", "GETSET:keeps-ttl", "STRLEN:wrong-past-44")
    result = search(TargetSpec(url), runs=30, groups=["string"])
    assert [finding.cause for finding in result.findings] == [
        "GETSET: keeps the TTL",
        "STRLEN: gives a wrong reply",
        "GETDEL: replies with a simple string for a bulk string",
    ]


def test_a_crash_is_shrunk_on_a_target_that_we_start():
    command = shlex.join([sys.executable, str(PLANTED_SERVER), "LSET:crashes", "--port", "{port}"])
    with open_target(TargetSpec(start=command)) as target:
        reproducer = Reproducer(target)
        (candidate,) = reproducer.run(
            story("RPUSH k1 a a; GET k2; LSET k1 -1 a"), Trial(ReadBack.NONE, PATIENT)
        )
        found = Investigator(reproducer).investigate(candidate)
    assert found.mismatch.severity == "crash"
    assert list(script_of(found.steps)) == ["RPUSH k1 a a", "LSET k1 -1 a"]
    assert "panic: index out of range" in found.output


def test_a_started_target_gets_no_port_that_is_in_use_or_claimed(monkeypatch):
    with ExitStack() as held:
        with ExitStack() as chosen:
            ports = [process.claim_port(chosen), process.claim_port(chosen)]
            held.enter_context(socket.create_server(("127.0.0.1", ports[0])))
            monkeypatch.setattr(process, "_PORTS", ports)
            with pytest.raises(UsageError, match="no free port"):
                process.claim_port(held)
        assert process.claim_port(held) == ports[1]


def test_a_dead_target_ends_the_search_with_its_commands(planted):
    finding = first_finding(TargetSpec(planted("LSET:crashes")), ["list"])
    assert (finding.severity, finding.shrunk) == ("crash", False)
    assert "LSET" in [word.upper() for step in finding.steps for word in step.command]


def test_a_search_that_compared_nothing_is_no_pass(start_redis):
    spec = TargetSpec(f"redis://127.0.0.1:{start_redis()}")
    result = search(spec, runs=2, groups=["bloom"])
    assert (result.verdict, result.operations) == ("unknown", 0)


@pytest.mark.parametrize(
    ("last_step", "detail"),
    [
        ("DEBUG LOADAOF", "leaves the wrong value"),
        ("SHUTDOWN NOSAVE", "leaves the wrong value"),
        (f"{REPLICA}: SMEMBERS k1", "leaves the replica unlike its primary"),
    ],
)
@pytest.mark.parametrize("bugs", [[], ["SPOP:logged-as-itself"]])
def test_the_log_and_the_replica_are_held_to_the_model(bugs, last_step, detail):
    steps = story(f"SADD k1 {' '.join(map(str, range(40)))}; SPOP k1 20; {last_step}")
    serve = shlex.join([sys.executable, str(PLANTED_SERVER), *bugs, "--port", "{port}"])
    with bundled_target(serve) as target, closing(target):
        survey(target, None)
        reproducer = Reproducer(target)
        differences = reproducer.run(steps, Trial(ReadBack.ALL, PATIENT))
    assert reproducer.most_steps_judged == 3
    assert [found.mismatch.detail for found in differences] == [detail] * len(bugs)


def test_what_a_target_lacks_is_no_finding_in_whatever_words(planted):
    result = search(TargetSpec(planted("SET:no-nx")), runs=6, groups=["string"])
    assert (result.verdict, result.unsupported) == ("valid", ["SET NX"])


@pytest.mark.parametrize(
    ("bug", "noisy", "cause"),
    [
        ("APPEND:hangs-up", 'RPUSH k1; APPEND k1 ""', "APPEND: closes the connection"),
        (
            "SETBIT:loses-ttl",
            "SET k1 a EX 1000; MULTI; SETBIT k1 1 1; LPOP k1; EXEC",
            "SETBIT: loses the TTL",
        ),
    ],
)
def test_a_bystander_is_not_blamed(planted, bug, noisy, cause):
    with open_target(TargetSpec(planted(bug))) as target:
        reproducer = Reproducer(target)
        (candidate,) = reproducer.run(story(noisy), Trial(ReadBack.NAMED, PATIENT))
        assert str(Cause.of(Investigator(reproducer).investigate(candidate))) == cause


def test_a_command_that_only_reads_two_keys_is_not_what_made_them_share(planted):
    steps = story("SADD k1 a; COPY k1 k2; SDIFFSTORE k3 k1 k2; SADD k1 b")
    with open_target(TargetSpec(planted("COPY:shares"))) as target:
        (candidate,) = Reproducer(target).run(steps, Trial(ReadBack.ALL, PATIENT))
    assert str(Cause.of(candidate)) == "COPY: makes two keys share one value"


class StallingLab(Reproducer):
    """As on a busy machine, where a long story with reads outlasts a deadline and is not judged."""

    def run(self, steps, trial):
        is_slow = trial.read_back is ReadBack.ALL and len(steps) > 4
        return [] if is_slow else super().run(steps, trial)


def test_a_story_that_was_shrunk_without_reads_is_read_in_the_end(planted):
    noisy = story("SADD k1 a; SADD k1 c; COPY k1 k2; SADD k1 b; SDIFFSTORE k3 k2")
    with open_target(TargetSpec(planted("COPY:shares"))) as target:
        reproducer = StallingLab(target)
        (candidate,) = reproducer.run(noisy, Trial(ReadBack.NONE, PATIENT))
        found = Investigator(reproducer).investigate(candidate)
    assert str(Cause.of(found)) == "COPY: makes two keys share one value"
