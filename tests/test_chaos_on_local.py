"""`--on local` from the command line: verdicts, errors, and what is left behind."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from redquake.cli import app
from redquake_chaos.scenarios import catalogue
from redquake_core.errors import UsageError
from testkit.processes import wait_until
from tests.stories import operation, write_story
from worlds.tests.processes import is_stopped, processes_in

ON_REDIS = ("--on", "local", "--server", "redis-server")
# The interpreter may lie in root's home, so the user keeps the right to read, and no other.
AS_NOBODY = (
    *("--reuid=65534", "--regid=65534", "--clear-groups"),
    *("--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"),
)


def test_a_story_breaks_real_redis_for_a_user_other_than_root(need):
    need("redis-server")
    as_user = [need("setpriv"), *AS_NOBODY] if os.getuid() == 0 else []
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        steps = (operation(0, "convert c"), operation(0, "transfer a c"))
        story = write_story(folder, "txn-no-rollback", *steps)
        run = subprocess.run(
            [*as_user, sys.executable, "-m", "redquake", "replay", story, *ON_REDIS, "--json"],
            cwd=folder,
            env={"PATH": os.environ["PATH"], "HOME": folder, "TMPDIR": folder},
            capture_output=True,
            timeout=120,
        )
        assert run.returncode == 0, run.stderr
        assert {path.name for path in Path(folder).iterdir()} == {"redquake-report", "story.json"}
    (result,) = json.loads(run.stdout)["results"]
    assert result["target"].startswith("Redis 7.")
    assert result["world_options"] == list(ON_REDIS)
    assert "Ready to accept connections" in result["findings"][0]["evidence"]["logs"]["server"]


def test_a_node_that_cannot_restart_is_a_finding_with_its_log(monkeypatch, tmp_path, capsys, need):
    server = tmp_path / "my-server"
    server.write_text(
        "#!/bin/sh\n[ -e ran ] && echo its log is torn && exit 7\n"
        f'touch ran; exec {need("redis-server")} "$@"\n'
    )
    server.chmod(0o755)
    crash = {"step": "crash", "host": "server", "duration_ms": 1}
    story = write_story(tmp_path, "txn-single", crash)
    monkeypatch.chdir(tmp_path)
    words = ["replay", str(story), "--on=local", "--server=./my-server", "--json"]
    code = app(words, standalone_mode=False)
    (finding,) = json.loads(capsys.readouterr().out)["results"][0]["findings"]
    assert (code, finding["anomaly"]) == (1, "node-died")
    assert "exit status 7" in finding["explanation"][0]
    assert finding["evidence"]["logs"]["server"].endswith("its log is torn\n")


def test_a_server_that_lacks_a_command_is_an_error_and_no_finding(tmp_path, need):
    server = tmp_path / "my-server"
    server.write_text(f'#!/bin/sh\nexec {need("redis-server")} "$@" --rename-command WATCH ""\n')
    server.chmod(0o755)
    story = write_story(tmp_path, "txn-bank-watch", operation(0, "read"))
    words = ["replay", str(story), "--on=local", f"--server={server}", f"--out={tmp_path}/out"]
    with pytest.raises(UsageError, match=r"lacks a command that txn-bank-watch needs.*WATCH"):
        app(words, standalone_mode=False)


@pytest.mark.parametrize(
    ("number", "where"), [(signal.SIGINT, ON_REDIS), (signal.SIGKILL, ["--on=local"])]
)
def test_a_signal_leaves_no_process_or_folder_even_a_stopped_one(tmp_path, need, number, where):
    need("redis-server")
    (scratch := tmp_path / "scratch").mkdir()
    pause = {"step": "pause", "host": "server", "duration_ms": 600_000}
    command = ["replay", write_story(tmp_path, "lock-token", pause), *where]
    with subprocess.Popen(
        [sys.executable, "-m", "redquake", *command],
        cwd=tmp_path,
        env={**os.environ, "TMPDIR": str(scratch)},
        stderr=subprocess.DEVNULL,
    ) as run:
        try:
            wait_until(lambda: any(map(is_stopped, processes_in(scratch))))
        finally:
            run.send_signal(number)
    if number == signal.SIGKILL:
        wait_until(lambda: not (processes_in(scratch) or any(scratch.iterdir())))
    assert not processes_in(scratch)
    assert not any(scratch.iterdir())


def test_a_terminated_search_clears_its_runs_away_and_has_no_verdict(tmp_path, need):
    need("redis-server")
    (scratch := tmp_path / "scratch").mkdir()
    command = ["chaos", "lock-token", *ON_REDIS, "--runs=1000", "--seconds=0.1", "--jobs=1"]
    with subprocess.Popen(
        [sys.executable, "-m", "redquake", *command, "--json"],
        cwd=tmp_path,
        env={**os.environ, "TMPDIR": str(scratch)},
        stdout=subprocess.PIPE,
    ) as run:
        try:
            wait_until(lambda: processes_in(scratch))
        finally:
            run.terminate()
        (result,) = json.load(run.stdout)["results"]
    assert (run.returncode, result["interrupted"]) == (3, True)
    assert not processes_in(scratch)
    assert not any(scratch.iterdir())


@pytest.mark.slow
def test_kazoo_takes_the_lock_of_real_zookeeper(redquake, tmp_path, need):
    need("java")
    steps = (operation(0, "increment"), operation(1, "increment"))
    story = write_story(tmp_path, "lock-zookeeper", *steps, timeout_ms=60_000)
    run = redquake("replay", story, "--on", "local", "--json")
    assert run.returncode == 0, run.stderr
    (result,) = json.loads(run.stdout)["results"]
    assert result["target"].startswith("ZooKeeper 3.")
    assert result["operations_ok"] >= 2


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("lock-token --server redis-server", "--server does not apply to --on sim; add --on local"),
        ("lock-token --on local --server redis-server", "apt install redis-server"),
        ("proxy-eject --on local --proxy ./nowhere", "--proxy ./nowhere: no such program"),
        ("lock-token --on local --server /etc/passwd", "it is not executable"),
        ("lock-token lock-token-everysec --on local", "none of lock-token-everysec's faults"),
        ("lock-zookeeper", "add --on local"),
        ("lock-zookeeper --on local", "apt install zookeeper"),
        ("txn-proxy --on local --proxy /bin/true", "twemproxy cannot be a proxy over"),
    ],
)
def test_what_cannot_run_gets_one_line(monkeypatch, tmp_path, words, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", "/nowhere")
    with pytest.raises(UsageError) as refusal:
        app(["chaos", *words.split()], standalone_mode=False)
    assert message in str(refusal.value)
    assert "\n" not in str(refusal.value)


def test_all_skips_what_the_world_cannot_run_and_says_so(monkeypatch, tmp_path, capsys):
    rows = [catalogue.scenario_named(name) for name in ("lock-zookeeper", "lock-token")]
    monkeypatch.setattr(catalogue, "CATALOGUE", rows)
    code = app(
        ["chaos", "--all", "--runs=5", "--seed=1", "--jobs=1", "--json", "--out", str(tmp_path)],
        standalone_mode=False,
    )
    printed = capsys.readouterr()
    assert code == 0
    assert [result["name"] for result in json.loads(printed.out)["results"]] == ["lock-token"]
    assert "skipped: lock-zookeeper" in printed.err
