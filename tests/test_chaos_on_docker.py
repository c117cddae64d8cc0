"""`--on docker` from the command line: verdicts, errors, and what is left behind."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

from redquake_worlds.options import WorldOptions
from redquake_worlds.registry import open_world
from testkit.processes import wait_until
from tests.stories import operation, write_story
from worlds.tests.engine import things_on

NOBODY = 65534


def test_a_missing_engine_is_one_line(redquake, tmp_path):
    nowhere = {"DOCKER_HOST": f"unix://{tmp_path}/docker.sock"}
    run = redquake("chaos", "lock-token", "--on", "docker", env=nowhere)
    assert run.returncode == 2
    [line] = run.stderr.splitlines()
    assert "apt install docker.io" in line


@pytest.mark.docker
@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("lock-token --image no-such-image:1", "docker pull no-such-image:1"),
        ("lock-token --server no-such-server", "our image has no such program"),
        ("lock-token-everysec", "can do none of lock-token-everysec's faults (power-loss)"),
    ],
)
def test_what_is_missing_is_one_line(redquake, engine, words, cause):
    run = redquake("chaos", *words.split(), "--on", "docker")
    assert run.returncode == 2
    assert cause in run.stderr.splitlines()[-1]


@pytest.mark.docker
def test_a_restart_loses_a_lock_on_our_own_image(redquake, engine, tmp_path):
    crash = {"step": "crash", "host": "server", "duration_ms": 10, "gap_ms": 1000}
    tries = [operation(1, "acquire", 1000)] * 5
    steps = (operation(0, "acquire"), crash, *tries)
    story = write_story(tmp_path, "lock-token-restart", *steps, lease_ms=15_000, timeout_ms=5000)
    run = redquake("replay", story, "--on", "docker", "--json")
    [result] = json.loads(run.stdout)["results"]
    assert (run.returncode, result["findings"][0]["anomaly"]) == (0, "two-holders")


@pytest.mark.docker
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_nothing_past_the_next_run(engine, plain_image, tmp_path, number):
    before = things_on(engine)
    pause = {"step": "pause", "host": "server", "duration_ms": 600_000}
    where = ("--on", "docker", "--image", plain_image, "--server", "redis-server")
    command = ["replay", write_story(tmp_path, "lock-token", pause), *where]
    with subprocess.Popen([sys.executable, "-m", "redquake", *command], cwd=tmp_path) as run:
        try:
            wait_until(lambda: engine.api.containers(filters={"status": "paused"}))
            if number == signal.SIGKILL:
                in_use = things_on(engine)
                open_world(WorldOptions("docker"))
                assert things_on(engine) == in_use
        finally:
            run.send_signal(number)
    if number == signal.SIGKILL:
        wait_until(lambda: not engine.api.containers(filters={"name": "-lease$"}))
        open_world(WorldOptions("docker"))
    assert things_on(engine) <= before


@pytest.mark.docker
def test_the_compose_run_leaves_a_report_and_exits_with_the_verdict(
    engine, need, tmp_path, request
):
    checkout = tmp_path / "checkout"
    ignored = shutil.ignore_patterns(".venv", ".git", ".*_cache", "redquake-report")
    shutil.copytree(request.config.rootpath, checkout, ignore=ignored)
    os.chown(checkout, NOBODY, NOBODY)
    compose = [need("docker-compose"), "run", "--rm", "-T"]
    assert subprocess.run([*compose, "chaos"], cwd=checkout).returncode == 0
    report = checkout / "redquake-report" / "results.json"
    results = json.loads(report.read_text())["results"]
    assert [(each["name"].split("-")[0], each["world"], each["verdict"]) for each in results] == [
        (kind, "docker", "valid") for kind in ("lock", "txn", "reshard")
    ]
    assert report.stat().st_uid == NOBODY

    write_story(checkout, "lock-plain-delete", operation(0, "acquire"), operation(1, "acquire"))
    assert subprocess.run([*compose, "replay", "story.json"], cwd=checkout).returncode == 1
