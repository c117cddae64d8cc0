"""`--target` from the command line: verdicts, refusals, and what is left behind."""

import json
import os
import signal
import subprocess
import sys
import tempfile

import pytest
import redis

from redquake.cli import app
from redquake_core.errors import UsageError
from redquake_worlds.options import WorldOptions
from redquake_worlds.registry import open_world
from testkit.processes import wait_until
from tests.stories import operation, write_story
from worlds.tests.mock_toxiproxy import MockToxiproxy

PASSWORD = "hunter2-of-the-target"
PAUSE = {"step": "pause", "host": "client-0", "duration_ms": 700}


@pytest.fixture
def server(start_redis):
    port = start_redis("--requirepass", PASSWORD)
    with redis.Redis("127.0.0.1", port, password=PASSWORD) as server:
        server.url = f"redis://:{PASSWORD}@127.0.0.1:{port}"
        yield server


def test_a_search_names_what_it_left_out_and_leaves_no_key_or_password(redquake, server, tmp_path):
    options = ("--runs", 4, "--seconds", 0.1, "--seed", 1, "--jobs", 1, "--json")
    run = redquake("chaos", "txn-single", "--target", server.url, *options)
    [result] = json.loads(run.stdout)["results"]
    assert (run.returncode, result["verdict"], result["world"]) == (0, "valid", "target")
    assert result["faults_left_out"] == ["crash", "power-loss"]
    assert result["target"].startswith("Redis 7.")
    assert server.dbsize() == 0
    written = [path.read_text() for path in tmp_path.glob("redquake-report/**/*.*")]
    assert len(written) > 2
    assert PASSWORD not in "".join([run.stdout, run.stderr, *written])


def test_a_story_breaks_a_target(in_process, server, tmp_path):
    steps = (operation(0, "convert c"), operation(0, "transfer a c"))
    run = in_process(
        "replay", write_story(tmp_path, "txn-no-rollback", *steps), "--target", server.url
    )
    assert run.returncode == 0
    assert f"--target '{server.url.replace(PASSWORD, '***')}'" in run.stdout


def test_a_story_that_lost_the_fault_that_it_needs_has_no_verdict(in_process, server, tmp_path):
    crash = {"step": "crash", "host": "server", "duration_ms": 10}
    steps = (
        operation(0, "acquire"),
        crash,
        {**PAUSE, "host": "server"},
        operation(1, "acquire", 200),
    )
    story = write_story(tmp_path, "lock-token-restart", *steps, PAUSE, lease_ms=1000)
    run = in_process("replay", story, "--target", server.url, "--json")
    [result] = json.loads(run.stdout)["results"]
    assert (run.returncode, result["faults_left_out"]) == (3, ["crash", "pause"])


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("lock-token-restart --target URL", "can do none of lock-token-restart's faults (crash)"),
        ("redlock --target URL", "stands for one server, and not for 5 separate servers"),
        ("lock-token --target URL --on local", "--target does not apply to --on local"),
        ("lock-token --target URL --server redis-server", "--server does not apply to a --target"),
        ("lock-token --toxiproxy URL", "--toxiproxy needs --target"),
    ],
)
def test_what_a_target_cannot_do_is_refused(monkeypatch, tmp_path, server, words, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError) as refusal:
        app(["chaos", *words.replace("URL", server.url).split()], standalone_mode=False)
    assert cause in str(refusal.value)
    assert PASSWORD not in str(refusal.value)
    assert server.dbsize() == 0


def test_a_command_that_a_target_lacks_is_an_error(in_process, server):
    options = ("--runs", 1, "--seconds", 0.1, "--jobs", 1)
    run = in_process("chaos", "limit-throttle", "--target", server.url, *options)
    assert run.returncode == 2
    assert "unknown command 'CL.THROTTLE'" in run.stdout + run.stderr
    assert PASSWORD not in run.stdout + run.stderr
    assert server.dbsize() == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_nothing_past_the_next_run(server, tmp_path, monkeypatch, number):
    steps = (operation(0, "acquire"), {**PAUSE, "gap_ms": 100, "duration_ms": 600_000})
    story = write_story(tmp_path, "lock-token", *steps, lease_ms=60_000)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with MockToxiproxy() as mock:
        where = ("--target", server.url, "--toxiproxy", mock.url)
        with subprocess.Popen(
            [sys.executable, "-m", "redquake", "replay", story, *where],
            cwd=tmp_path,
            env={**os.environ, "TMPDIR": str(tmp_path)},
        ) as run:
            try:
                wait_until(lambda: server.keys("*lock*"))
                open_world(WorldOptions(target=server.url, toxiproxy=mock.url))  # another run
                assert server.dbsize() and mock.proxies
            finally:
                run.send_signal(number)
        if number == signal.SIGKILL:
            open_world(WorldOptions(target=server.url, toxiproxy=mock.url))
    assert (server.dbsize(), mock.proxies) == (0, {})
    assert not list(tmp_path.glob("redquake-keys*"))
