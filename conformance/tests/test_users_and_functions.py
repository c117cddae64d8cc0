import shlex
import sys
from pathlib import Path

import pytest
import redis

from conformance.tests.plans import search
from conformance.tests.stories import story
from redquake_conformance.oracle.lockstep.run import ReadBack
from redquake_conformance.setup.opening import TargetSpec, open_target
from redquake_conformance.target.safety import refusal
from redquake_conformance.target.target import Target
from redquake_conformance.triage.reproducer import PATIENT, Reproducer, Trial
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
