"""The pytest plugin, in pytest runs of its own."""

import json
import pkgutil
import shlex
import sys
from pathlib import Path

import pytest
import redis

from redquake import LockClient
from redquake_conformance.generate.command_set import GROUPS

PLANTED_SERVER = Path(__file__).parents[1] / "testkit" / "planted" / "server_bugs.py"

LOCKS = """
import os, redis, redquake

class Forgetful:
    def __init__(self, env):
        self.redis = redis.Redis.from_url(env.url)

    def acquire(self, blocking):
        return self.redis.set("lock", 1, nx=True, ex=2 if "MENDED" in os.environ else None)

    def release(self):
        if "MENDED" not in os.environ:
            self.redis.delete("lock")

faults = os.environ.get("FAULTS", "client-crash").split()
scenario = redquake.lock_scenario(Forgetful, lease_s=2, faults=faults, clients=2)

def test_lock():
    redquake.verify(scenario, seed=1, runs=6)
"""
CATALOGUE = """
import redquake

def test_given():
    redquake.verify("lock-token", seed=1, runs=3)

def test_not_given():
    redquake.verify("lock-token")
"""
CONFORMANCE = "from redquake.conformance_tests import test_conformance"


@pytest.fixture(scope="module", autouse=True)
def _imported():
    """Once, as pytester forgets what each of its own runs imports."""
    for name in ("plugin.running", "verifying", "conforming", "lock_scenario"):
        pkgutil.resolve_name(f"redquake.{name}")
    pkgutil.resolve_name("redquake_reports.page")


@pytest.fixture
def run(pytester, monkeypatch, unshrunk):
    """run("-k", "list") is pytest in this process, where redquake is already imported."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(pytester.path / "cache"))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    return lambda *words: pytester.runpytest_inprocess("-rs", *words)


def results(folder):
    return json.loads((folder / "results.json").read_text())["results"]


def report_of(pytester):
    return results(pytester.path / "redquake-report")


def saved_stories(pytester):
    return list(pytester.path.glob(".pytest_cache/d/redquake/*"))


def replay_words(ran):
    line = next(each for each in ran.outlines if "redquake replay" in each)
    return shlex.split(line.removeprefix("E").strip().removeprefix("#"))[1:]


def assert_no_password(pytester, ran):
    written = [each.read_bytes() for each in pytester.path.rglob("*") if each.is_file()]
    assert "hunter2" not in ran.stdout.str() + ran.stderr.str()
    assert not any(b"hunter2" in each for each in written)


def test_another_projects_run_loads_next_to_nothing_and_leaves_nothing(pytester):
    pytester.makepyfile(
        """
        import sys

        def test_modules():
            theirs = ("redquake", "msgspec", "typer", "rich", "greenlet", "jinja2", "redis")
            assert sorted(name for name in sys.modules if name.startswith(theirs)) == [
                "redquake",
                "redquake.plugin",
                "redquake.plugin.options",
                "redquake.plugin.reporting",
                "redquake.runners",
            ]
        """
    )

    pytester.runpytest_subprocess("-W", "error").assert_outcomes(passed=1)

    assert not list(pytester.path.rglob("redquake*"))


def test_a_failure_prints_its_story_and_a_command_that_replays_it(pytester, run):
    pytester.makepyfile(test_lock=LOCKS)

    ran = run()
    replayed = pytester.run(sys.executable, "-m", "redquake", *replay_words(ran), "--out", "again")

    ran.stdout.fnmatch_lines(["*client ? crashes*", "*never-freed: *", "*redquake report: *"])
    assert [each["verdict"] for each in report_of(pytester)] == ["invalid"]
    assert replayed.ret == 1
    replayed.stdout.fnmatch_lines(["*never-freed: *"])


def test_a_failure_is_tried_first_until_it_is_mended(pytester, run, monkeypatch):
    pytester.makepyfile(test_lock=LOCKS)
    run().assert_outcomes(failed=1)

    again = run("--redquake-seed=2")
    [retried] = report_of(pytester)
    monkeypatch.setenv("MENDED", "yes")
    mended = run()

    again.stdout.fnmatch_lines(["*failed on an earlier run*", "*never-freed: *"])
    assert retried["stories"] == 1
    mended.assert_outcomes(passed=1)
    assert report_of(pytester)[0]["stories"] == 6
    assert not saved_stories(pytester)


def test_a_saved_story_with_a_fault_that_was_given_up_is_not_held_against_it(
    pytester, run, monkeypatch
):
    pytester.makepyfile(test_lock=LOCKS)
    run().assert_outcomes(failed=1)
    monkeypatch.setenv("FAULTS", "")

    run().assert_outcomes(passed=1)


def test_damaged_and_stale_saved_stories_do_no_harm(pytester, run):
    pytester.makepyfile(test_lock=LOCKS)
    run()
    [saved] = saved_stories(pytester)
    text = saved.read_text()
    damaged = text[:50], text.replace('"format": ', '"format": 9'), text.replace("acquire", "x")
    for number, each in enumerate(damaged):
        saved.with_name(saved.name.replace("-0.", f"-{number}.")).write_text(each)

    ran = run()

    ran.stdout.fnmatch_lines(["*never-freed: *"])
    ran.stdout.no_fnmatch_line("*earlier run*")
    assert saved_stories(pytester) == [saved]


def test_it_works_without_the_cache(pytester, run):
    pytester.makepyfile(test_lock=LOCKS)

    run("-p", "no:cacheprovider").stdout.fnmatch_lines(["*never-freed: *"])

    assert not saved_stories(pytester)


def test_the_command_line_outranks_the_test_which_outranks_the_ini_file(pytester, run):
    pytester.makepyfile(CATALOGUE)
    pytester.makeini("[pytest]\nredquake_seed = 2\nredquake_runs = 4\nredquake_out = of-ini")

    run()
    run("--redquake-seed=0", "--redquake-runs=5", "--redquake-out=of-line")

    def efforts(folder):
        return [(each["seed"], each["stories"]) for each in results(pytester.path / folder)]

    assert efforts("of-ini") == [(1, 3), (2, 4)]
    assert efforts("of-line") == [(0, 5), (0, 5)]


@pytest.mark.parametrize(
    ("option", "ini", "cause"),
    [
        ("--redquake-seconds=nan", "", "*--redquake-seconds: must be a number above 0*"),
        ("--redquake-target=", "", "*--redquake-target: is empty*"),
        ("-q", "redquake_seed = -1", "*redquake_seed: must be a whole number*"),
    ],
)
def test_a_bad_option_stops_the_run(pytester, run, option, ini, cause):
    pytester.makeini(f"[pytest]\n{ini}")

    ran = run(option)

    assert ran.ret == pytest.ExitCode.USAGE_ERROR
    ran.stderr.fnmatch_lines([cause])


def test_a_file_of_the_users_is_never_replaced_by_the_report(pytester, run):
    pytester.makepyfile(CATALOGUE)
    (page := pytester.mkdir("redquake-report") / "index.html").write_text("mine")

    ran = run("-k", "test_given")

    ran.stdout.fnmatch_lines(["*redquake wrote no report: *was not written by redquake*"])
    assert page.read_text() == "mine"


def test_the_world_is_that_of_the_run_unless_the_test_names_one(pytester, run):
    pytester.makepyfile(
        """
        import redquake

        def test_with_a_fault_of_the_simulation():
            parts = (lambda env: None, {"work": lambda: 1})
            redquake.verify(redquake.scenario(*parts, invariant=lambda: 1, faults=["power-loss"]))

        def test_in_its_own_world():
            redquake.verify("lock-token", on="sim", seed=1, runs=3)
        """
    )
    pytester.makeini("[pytest]\nredquake_on = local")

    local = run()
    misnamed = run("--redquake-server=no-such-server", "-k", "fault")

    local.assert_outcomes(passed=1, skipped=1)
    local.stdout.fnmatch_lines(["*the local world can do none of*"])
    misnamed.stdout.fnmatch_lines(["*no-such-server: no such program*"])


def test_workers_of_xdist_make_one_report(pytester, start_redis):
    pytester.makepyfile(test_a=CONFORMANCE, test_b=CATALOGUE)
    target = f"--redquake-target=redis://127.0.0.1:{start_redis()}"
    chosen = "list or server or bloom or test_given"
    options = [
        "--redquake-on=sim",
        "--redquake-disposable",
        "--redquake-runs=3",
        "--redquake-seed=1",
    ]

    ran = pytester.runpytest_subprocess("-n2", "-k", chosen, target, *options, "--junitxml=j.xml")

    ran.assert_outcomes(passed=3, skipped=1)
    conformance, chaos = report_of(pytester)
    assert conformance["verdict"] == chaos["verdict"] == "valid"
    assert {each["group"] for each in conformance["commands"]} == {"list", "server", "bloom"}
    assert "lock-token" in (pytester.path / "redquake-report/index.html").read_text()
    assert (pytester.path / "j.xml").stat().st_size < 5000


def test_there_is_a_test_for_each_group_and_they_skip_without_a_target(pytester, run):
    pytester.makepyfile(CONFORMANCE)

    ran = run("-v")

    ran.assert_outcomes(skipped=len(GROUPS))
    ran.stdout.fnmatch_lines(["*test_conformance?sorted-set?*", "*no --redquake-target*"])
    assert not (pytester.path / "redquake-report").exists()


def test_a_group_that_cannot_be_sent_skips_with_the_reason(pytester, run, start_redis):
    pytester.makepyfile(CONFORMANCE)

    ran = run(f"--redquake-target=redis://127.0.0.1:{start_redis()}", "-k", "bloom or server")

    ran.assert_outcomes(skipped=2)
    ran.stdout.fnmatch_lines(["*server: *they need --disposable*"])
    ran.stdout.fnmatch_lines(["*bloom: *the target lacks them*"])
    assert report_of(pytester)[0]["verdict"] == "unknown"


@pytest.mark.usefixtures("without_probing")
def test_a_difference_fails_its_group_is_tried_first_and_can_be_accepted(pytester, run, start):
    planted = "LREM:from-head", "--port", "{port}", "--requirepass", "hunter2"
    url = f"redis://:hunter2@127.0.0.1:{start(sys.executable, PLANTED_SERVER, *planted)}"
    pytester.makepyfile(CONFORMANCE)
    options = f"--redquake-target={url}", "--redquake-seed=1", "-k", "list"

    found = run(*options, "--redquake-runs=10")
    assert_no_password(pytester, found)
    retried = run(*options, "--redquake-seconds=0.000001")
    causes = [json.dumps(each["cause"]) for each in report_of(pytester)[0]["findings"]]
    entries = (f"[[difference]]\ncause = {cause}" for cause in causes)
    known = pytester.makefile(".toml", "format = 1", *entries)
    accepted = run(*options, "--redquake-runs=1", f"--redquake-known={known}")

    found.stdout.fnmatch_lines(["*LREM*", "*redquake replay redquake-report/stories/* --target *"])
    assert (pytester.path / replay_words(found)[1]).is_file()
    retried.stdout.fnmatch_lines(["*1. LREM*"])
    accepted.assert_outcomes(passed=1)
    assert report_of(pytester)[0]["known"]


@pytest.mark.parametrize("password", ["wrong-hunter2", "hunter2/malformed"])
def test_no_password_is_shown(pytester, run, start_redis, password, monkeypatch):
    port = start_redis("--requirepass", "another")
    monkeypatch.setenv("URL", url := f"redis://:{password}@127.0.0.1:{port}")
    pytester.makepyfile(
        """
        import os, pytest, redquake

        @pytest.mark.parametrize("redquake_group", ["generic"])
        @pytest.mark.parametrize("redquake_target", [os.environ["URL"]])
        def test_listed(redquake_target, redquake_group):
            redquake.conform(redquake_target, redquake_group)

        def test_of_the_option(redquake_target):
            raise KeyError
        """
    )

    ran = run("-vv", "--showlocals", f"--redquake-target={url}", "--junitxml=j.xml")

    ran.assert_outcomes(failed=2)
    assert_no_password(pytester, ran)


def test_the_server_fixture_ends_with_its_test(pytester, run):
    pytester.makepyfile(
        """
        import socket, pytest, redis

        addresses = []

        def test_first(redquake_server):
            assert redis.Redis.from_url(redquake_server.url).incr("count") == 1
            addresses.append((redquake_server.host, redquake_server.port))

        def test_second():
            with pytest.raises(ConnectionRefusedError):
                socket.create_connection(addresses[0])
        """
    )

    run().assert_outcomes(passed=2)

    assert not (pytester.path / "redquake-report").exists()


def test_the_proxy_fixture(redquake_proxy):
    with redis.Redis.from_url(redquake_proxy.url) as client:
        assert len(client.execute_command("PROXY", "SHARDS")) == 3
    assert len(redquake_proxy.urls) == 4


def test_the_cluster_fixture(redquake_cluster):
    with redis.RedisCluster(redquake_cluster.host, redquake_cluster.port) as client:
        assert [client.incr(f"key-{number}") for number in range(20)] == [1] * 20
    assert len(redquake_cluster.urls) == 6


def test_the_lock_service_fixture(redquake_locks):
    with LockClient(redquake_locks.url) as locks, locks.lock("job", lease_s=10) as grant:
        assert grant.token > 0


def test_a_server_that_cannot_start_says_why(redquake_serve):
    with pytest.raises(Exception, match="--shards does not apply"):
        redquake_serve("server", "--shards", 5)
