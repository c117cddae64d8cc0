import json
from pathlib import Path

import pytest

from redquake.cli import app
from redquake_core.verdict import Outcome
from redquake_reports.folder import write_folder
from reports.tests.records import broken, difference, scenario, target

STORED = Path(__file__).parent / "stored" / "format-1"
STORY = (STORED / "conformance-story.json").read_bytes()


def write_run(folder, *commands, story=STORY):
    write_folder([Outcome(target(*map(difference, commands)), {"stories/c.json": story})], folder)


def test_two_runs_are_compared_and_each_keeps_its_own_story(in_process, tmp_path):
    write_run(tmp_path / "before", "GET", "LLEN")
    write_run(tmp_path / "after", "LLEN", "GETDEL", story=STORY + b"\n")
    run = in_process("report", "before", "after", "--out", "both")
    assert run.returncode == 1
    assert "from before to after: 1 new, 1 fixed, 1 unchanged\n  new: GETDEL" in run.stdout
    merged = json.loads((tmp_path / "both/results.json").read_text())
    assert merged["comparisons"][0]["fixed"] == ["GET is wrong"]
    stories = [tmp_path / "both" / each["findings"][0]["story"] for each in merged["results"]]
    assert [story.read_bytes() for story in stories] == [STORY, STORY + b"\n"]
    assert "- **fixed:** GET is wrong" in (tmp_path / "both/summary.md").read_text()


def test_an_output_folder_that_is_an_input_loses_nothing_and_gains_no_twin(in_process, tmp_path):
    write_run(tmp_path / "a", "GET")
    write_folder([Outcome(scenario())], tmp_path / "b")
    original = (tmp_path / "a/results.json").read_bytes()
    for _ in range(2):
        run = in_process("report", "a", "b", "--out", "a", "--json")
        assert [each["run"] for each in json.loads(run.stdout)["results"]] == ["a", "b"]
    assert (tmp_path / "a/earlier/0001/results.json").read_bytes() == original
    assert (tmp_path / "a/stories/c.json").read_bytes() == STORY


def test_released_results_open_whole(in_process, tmp_path):
    assert in_process("report", STORED).returncode == 0
    page = (tmp_path / "redquake-report/index.html").read_text()
    assert "client 0 is paused for 2.5 s" in page
    assert "<dd>redquake 0.1.0</dd>" in page


def test_one_bad_folder_writes_nothing(in_process, tmp_path):
    run = in_process("report", STORED, "absent")
    assert run.returncode == 2
    assert run.stderr == "redquake: absent/results.json: No such file or directory\n"
    assert not list(tmp_path.iterdir())


def test_a_users_summary_is_never_replaced(in_process, tmp_path):
    (tmp_path / "summary.md").write_text("mine")
    write_run(tmp_path)
    assert in_process("report", ".", "--out", ".").returncode == 2
    assert (tmp_path / "summary.md").read_text() == "mine"


GET = difference("GET")
LISTS_ONLY = {"LLEN": 500}


@pytest.mark.parametrize(
    ("runs", "code"),
    [
        ([target(GET), target()], 0),
        ([target(GET), target(known=[GET])], 0),
        ([target(verdict="unknown", error="unreachable"), target()], 0),
        ([target(GET), target(verdict="unknown"), target()], 0),
        ([broken(stories=5), scenario(stories=50)], 0),
        ([target(), target(GET)], 1),
        ([target(GET), target(name="redis://127.0.0.1:2")], 1),
        ([target(GET), target(verdict="unknown")], 3),
        ([target(GET), target(sent=LISTS_ONLY)], 3),
        ([target(GET), target(sent=LISTS_ONLY), target(sent=LISTS_ONLY)], 3),
        ([target(verdict="unknown"), target(sent=LISTS_ONLY)], 3),
        ([broken(stories=50), scenario(stories=5)], 3),
    ],
)
def test_a_target_is_judged_by_its_later_run_if_that_tested_it(tmp_path, capsys, runs, code):
    folders = [tmp_path / str(number) for number in range(len(runs))]
    for result, folder in zip(runs, folders, strict=True):
        write_folder([Outcome(result)], folder)
    out = tmp_path / "all"
    assert app(["report", *map(str, folders), "--out", str(out)], standalone_mode=False) == code
    headline = {0: "All as expected", 1: "Something is wrong", 3: "No verdict"}[code]
    assert headline in capsys.readouterr().out
    assert f"<title>redquake: {headline}" in (out / "index.html").read_text()
    assert f"redquake: {headline}" in (out / "summary.md").read_text()
    junit = (out / "junit.xml").read_text()
    assert ("<failure" in junit, "<error" in junit) == (code == 1, code == 3)
    assert (
        app(["report", str(out), "--out", str(tmp_path / "again")], standalone_mode=False) == code
    )
