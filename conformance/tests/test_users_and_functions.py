import shlex
import sys
from pathlib import Path

import pytest
import redis

from conformance.tests.plans import search
from conformance.tests.stories import story
from redquake_conformance.oracle.difference import NotJudged
from redquake_conformance.oracle.engine.judge import Judge
from redquake_conformance.oracle.engine.model import Model
from redquake_conformance.oracle.lockstep.run import ReadBack
from redquake_conformance.setup.opening import TargetSpec, open_target
from redquake_conformance.tally import Tally
from redquake_conformance.target.safety import refusal
from redquake_conformance.target.target import Target
from redquake_conformance.triage.reproducer import PATIENT, Reproducer, Trial
from redquake_reference.engine.profiles import NEWEST
from redquake_reference.wire import Error
from redquake_worlds.external.address import Address

PLANTED = Path(__file__).parents[2] / "testkit" / "planted" / "access_bugs.py"
THEIRS = "#!lua name=theirs\nredis.register_function('first', function() return 7 end)"


@pytest.mark.parametrize(
    ("bug", "lines", "detail"),
    [
        ("getdel-needs-no-read", "GETDEL k1", "lacks the NOPERM error"),
        ("subscriber-stays", "SUBSCRIBE ch1; 0: ACL SETUSER redquake-ann resetchannels", "leaves"),
    ],
)
def test_planted_bugs_show(bug, lines, detail):
    rules = "ACL SETUSER redquake-ann on >pw +@all %W~k1 &ch1"
    steps = story(f"{rules}; 1: AUTH redquake-ann pw; 1: {lines}")
    spec = TargetSpec(start=shlex.join([sys.executable, str(PLANTED), bug, "--port", "{port}"]))
    with open_target(spec) as target:
        (found,) = Reproducer(target).run(steps, Trial(ReadBack.ALL, PATIENT))
    assert found.mismatch.detail.startswith(detail)


def judged(lines, last_reply):
    """A limited user's story, answered as the model would but for its last reply."""
    model, target = Model(0, NEWEST), Target(Address.loopback(1), True)
    judge = Judge(model, Tally(), b"", target)
    *first, last = story(
        f"ACL SETUSER redquake-ann on >pw +@all ~k1; AUTH redquake-ann pw; {lines}"
    )
    for step in first:
        prediction = model.predict(0, step.command, 0)
        assert not list(judge.judge(step, prediction, prediction.reply))
    return list(judge.judge(last, model.predict(0, last.command, 0), last_reply))


@pytest.mark.parametrize(
    ("line", "reply", "ends_run"),
    [("GET k2", None, True), ("GET k1", Error("NOPERM no"), True), ("GET k1", b"a", False)],
)
def test_a_denial_by_one_side_ends_the_run_as_the_logs_then_differ(line, reply, ends_run):
    assert [found.ends_run for found in judged(line, reply)] == [ends_run]


def test_another_error_for_a_denial_inside_exec_leaves_the_run_unjudged():
    lines = "SET k1 a; MULTI; LPOP k1; EXEC"
    assert judged(lines, [Error("ERR something else")]) == []
    with pytest.raises(NotJudged):
        judged(lines, [Error("NOPERM no")])


def test_libraries_and_users_are_put_back(start_redis):
    port = start_redis("--user", "ann", "on", "nopass", "+get")
    with redis.Redis("127.0.0.1", port) as client:
        client.function_load(THEIRS)
        before = client.acl_list(), client.function_list()
        spec = TargetSpec(f"redis://127.0.0.1:{port}", disposable=True)
        result = search(spec, runs=4, groups=["acl", "scripting", "string"])
        assert result.findings == []
        assert {"cmdstat_acl|setuser", "cmdstat_fcall"} <= client.info("commandstats").keys()
        assert (client.acl_list(), client.function_list()) == before
        assert client.fcall("first", 0) == 7


@pytest.mark.parametrize(
    ("line", "disposable"),
    [
        ("ACL SETUSER redquake-ann on", False),
        ("FUNCTION FLUSH", False),
        ("FCALL theirs 0", False),
        ("ACL SETUSER default off", True),
        ("ACL DELUSER redquake-ann theirs", True),
        ("ACL SAVE", True),
        ("FCALL call 1 k1 CONFIG", True),
    ],
)
def test_what_is_not_ours_is_left_alone(line, disposable):
    assert refusal(tuple(line.encode().split()), Target(Address.loopback(1), disposable))
