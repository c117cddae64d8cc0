import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from chaos.tests.setups import LATE_DELETE
from redquake_core.story import encode_story
from testkit.processes import wait_until


def only_result(run):
    (result,) = json.loads(run.stdout)["results"]
    return result


@pytest.mark.slow
def test_one_seed_gives_the_same_story_and_history_anywhere_and_it_replays(redquake, tmp_path):
    def find(out, hash_seed, jobs):
        words = ["lock-get-then-delete", "--seed", 1, "--jobs", jobs, "--out", out, "--json"]
        run = redquake("chaos", *words, env={"PYTHONHASHSEED": hash_seed})
        assert run.returncode == 0, run.stderr
        return only_result(run) | {"seconds": None}

    first = find("a", "1", jobs=1)
    assert first == find("b", "2", jobs=2)
    assert first["stories"] > 50  # so the workers had a part in it
    (finding,) = first["findings"]
    replayed = redquake("replay", f"a/{finding['story']}", "--out", "c", "--json")
    assert (replayed.returncode, only_result(replayed)["findings"]) == (0, [finding])
    for path in (finding["story"], finding["history"]):
        assert len({(tmp_path / out / path).read_bytes() for out in "abc"}) == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b", "c"]


def test_results_follow_the_arguments_and_x_stops_at_a_finding(in_process):
    names = ["lock-token", "lock-plain-delete", "lock-setnx-expire"]
    run = in_process("chaos", *names, "--runs", 4, "--seed", 1, "-x", "--json")
    results = json.loads(run.stdout)["results"]
    assert [(each["name"], each["verdict"]) for each in results] == [
        ("lock-token", "valid"),
        ("lock-plain-delete", "valid"),  # too few stories to break it, which is the finding
    ]
    assert run.returncode == 1


def test_list(redquake, tmp_path):
    lines = redquake("chaos", "--list").stdout.splitlines()
    assert lines[0].split()[:3] == ["lock-setnx-expire", "breaks:", "never-freed"]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "name a scenario"),
        (["lock-tokn"], "did you mean lock-token?"),
        (["lock-token", "--all"], "not both"),
        (["lock-token", "--on", "mars"], "no world called 'mars'"),
        (["lock-token", "--jobs", "0"], "--jobs"),
    ],
)
def test_wrong_use_is_one_line(in_process, words, message):
    run = in_process("chaos", *words)
    assert (run.returncode, run.stdout, run.stderr.count("\n")) == (2, "", 1)
    assert message in run.stderr


@pytest.mark.parametrize(
    ("good", "bad", "code", "message"),
    [
        (b"2500", b"2600", 0, "breaks with two-holders"),
        (b'"DEL"', b'"GET"', 1, "should have shown two-holders"),
        (b"lock-plain-delete", b"lock-magic", 2, "story.json: there is no scenario called"),
        (b'"client": 2', b'"client": 9', 2, "story.json: step 5: unknown client 9"),
        (b"2500", b"-1", 2, "duration_ms"),
    ],
)
def test_replaying_an_edited_story(in_process, tmp_path, good, bad, code, message):
    (tmp_path / "story.json").write_bytes(encode_story(LATE_DELETE).replace(good, bad))
    run = in_process("replay", "story.json")
    assert run.returncode == code
    assert message in (run.stderr if code == 2 else run.stdout)


def processes_in_session(leader):
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            state, _, _, session = stat.read_text().rpartition(")")[2].split()[:4]
        except OSError:
            continue
        if int(session) == leader and state != "Z":
            found.append(int(stat.parent.name))
    return found


@pytest.fixture
def long_search(tmp_path):
    """A search whose two workers have started, in a session of its own."""
    if not Path("/proc/self/stat").exists():
        pytest.skip("there is no /proc to list processes from")
    words = ["lock-token", "lock-plain-delete", "--seconds", "600", "--jobs", "2", "--json"]
    with subprocess.Popen(
        [sys.executable, "-m", "redquake", "chaos", *words],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            wait_until(lambda: len(processes_in_session(process.pid)) >= 3)
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_search_reports_what_is_done(long_search, tmp_path, stop):
    os.killpg(long_search.pid, stop)
    stdout, stderr = long_search.communicate(timeout=60)
    begun, not_begun = json.loads(stdout)["results"]
    assert (long_search.returncode, begun["verdict"], begun["interrupted"]) == (3, "unknown", True)
    assert begun["stories"] > 0 == not_begun["stories"]
    assert "Traceback" not in stderr
    assert (tmp_path / "redquake-report" / "index.html").exists()
    wait_until(lambda: not processes_in_session(long_search.pid))


def test_a_second_ctrl_c_does_not_hang_the_exit(long_search):
    for worker in set(processes_in_session(long_search.pid)) - {long_search.pid}:
        os.kill(worker, signal.SIGSTOP)  # so that the second finds it waiting for them to end
    for sent in (signal.SIGINT, signal.SIGINT, signal.SIGCONT):
        os.killpg(long_search.pid, sent)
        time.sleep(0.4)
    stdout, _ = long_search.communicate(timeout=60)
    assert (long_search.returncode, json.loads(stdout)["results"][0]["interrupted"]) == (3, True)
    wait_until(lambda: not processes_in_session(long_search.pid))


def test_the_list_tells_scenarios_apart(in_process):
    lines = in_process("chaos", "--list", "lock-token-restart", "lock-token-fsync").stdout
    assert "no persistence" in lines
    assert "fsync always" in lines


def test_workers_do_not_outlive_a_killed_search(long_search):
    long_search.kill()
    wait_until(lambda: not processes_in_session(long_search.pid))


def test_the_story_in_the_manual_runs(in_process, tmp_path):
    manual = (Path(__file__).parent.parent / "docs" / "chaos.md").read_text()
    (tmp_path / "story.json").write_text(manual.split("```json")[1].split("```")[0])
    assert "breaks with two-holders in 5 steps" in in_process("replay", "story.json").stdout
