"""However a run ends, the report on top of its folder is no other run's, and none is lost."""

import json
import os
import shlex
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from redquake.cli import chaos, run
from redquake_chaos import search as searching
from redquake_checkers import checking
from redquake_checkers.judgement import Judgement
from redquake_core.verdict import Outcome
from redquake_reports.folder import write_folder
from redquake_reports.merging.reading import read_runs
from reports.tests.records import broken, scenario, target

REPORTS = ("index.html", "results.json", "junit.xml", "summary.md")
STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "redquake-report"


@pytest.fixture
def green(folder):
    write_folder([Outcome(scenario(run="last"))], folder)
    return contents(folder)


def contents(folder):
    return {name: (folder / name).read_bytes() for name in REPORTS if (folder / name).exists()}


def verdicts(folder):
    results = json.loads((folder / "results.json").read_text())["results"]
    return {each["name"]: each["verdict"] for each in results}


def assert_red(folder):
    assert 'errors="0"' not in (folder / "junit.xml").read_text().splitlines()[1]
    assert not any(b"All as expected" in content for content in contents(folder).values())


@pytest.mark.parametrize(
    "words",
    [
        "chaos no-such-scenario",
        "chaos lock-token --seconds 0",
        "run --no-such-option",
        "conform redis://:hunter2@127.0.0.1:{port}",
        "conform --bundled --known absent.toml",
        "check absent.edn --model nothing --out=redquake-report",
        "replay absent.json --out redquake-report",
        "report absent",
    ],
)
def test_a_refused_run_leaves_a_red_report_and_keeps_the_last(
    main, folder, green, words, free_port
):
    assert main(*words.format(port=free_port).split()) == 2
    assert_red(folder)
    assert b"hunter2" not in b"".join(contents(folder).values())
    assert contents(folder / "earlier/0001") == green
    assert main("report", folder, "--out", "again") == 2


@pytest.mark.parametrize(
    "words",
    [
        "chaos --list",
        "run --help",
        "--version",
        "check absent --model kv",
        "report redquake-report absent",
    ],
)
def test_what_writes_no_report_moves_none(main, folder, green, words):
    main(*words.split())
    assert contents(folder) == green


@pytest.mark.parametrize("failure", [ZeroDivisionError, KeyboardInterrupt])
def test_our_own_bug_or_an_early_ctrl_c_is_no_verdict(main, folder, green, monkeypatch, failure):
    def fail(*_, **__):
        raise failure

    monkeypatch.setattr(chaos, "run_scenarios", fail)
    assert main("chaos", "lock-token") == 3
    assert_red(folder)


def test_a_killed_run_leaves_no_green_report(redquake, tmp_path, folder, green):
    (tmp_path / "dies.py").write_text("import os; os.kill(os.getpid(), 9)")
    assert redquake("chaos", "dies.py").returncode == -signal.SIGKILL
    assert (contents(folder), contents(folder / "earlier/0001")) == ({}, green)


@pytest.mark.parametrize("number", STOPS)
@pytest.mark.parametrize("last", ["bundled proxy", run.BREAKING[-1], run.HOLDING[0]])
def test_run_lists_what_a_signal_kept_it_from(main, folder, monkeypatch, capsys, number, last):
    def ending_with(result):
        if result.name == last:
            os.kill(os.getpid(), number)
        return Outcome(result)

    def search(setup, pool, **_):
        is_broken = setup.scenario.breaks is not None
        return ending_with(
            broken(name=setup.scenario.name, expected_anomaly="two-holders")
            if is_broken
            else scenario(name=setup.scenario.name)
        )

    monkeypatch.setattr(searching, "search", search)
    monkeypatch.setattr(
        run, "_conformance", lambda s, _: [ending_with(target(name=f"bundled {s}"))]
    )
    assert main("run") == 3
    assert "All as expected" not in capsys.readouterr().out
    found = verdicts(folder)
    names = list(found)
    assert (len(names), names[3:]) == (13, run.BREAKING + run.HOLDING)
    assert {found[name] for name in names[names.index(last) + 1 :]} == {"unknown"}
    assert found["bundled server"] == "valid"


def test_an_expected_finding_does_not_make_an_interrupted_search_pass():
    assert broken(expected_anomaly="two-holders", interrupted=True).exit_code == 3


def test_check_lists_the_files_that_a_signal_kept_it_from(main, folder, monkeypatch):
    def check(file, *_, **__):
        if file == "b":
            os.kill(os.getpid(), signal.SIGTERM)
        return Judgement(verdict="valid")

    monkeypatch.setattr(checking, "check", check)
    assert main("check", "a", "b", "c", "--model", "kv", "--out", folder) == 3
    assert verdicts(folder) == {"a": "valid", "b": "unknown", "c": "unknown"}


def test_a_printed_replay_line_leaves_its_report_and_outlives_it(main, folder, capsys):
    assert main("chaos", "lock-plain-delete", "--seed", 1, "--runs", 50, "--jobs", 1) == 0
    report = contents(folder)
    (line,) = [each for each in capsys.readouterr().out.splitlines() if "redquake replay" in each]
    assert main(*shlex.split(line)[1:]) == 0
    assert contents(folder) == report
    assert verdicts(folder / "replay") == {"lock-plain-delete": "invalid"}

    assert main("chaos", "lock-token", "--seed", 1, "--runs", 1, "--jobs", 1) in (0, 3)
    assert "Earlier reports: redquake-report/earlier" in capsys.readouterr().out
    assert main(*shlex.split(line)[1:]) == 0
    (earlier,) = read_runs([folder / "earlier/0001"])
    assert {name.split("/")[0] for name in earlier.files} == {"stories", "histories"}


def test_runs_that_end_at_once_are_all_kept_unmixed(folder):
    names = [f"scenario-{number}" for number in range(8)]
    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(lambda name: write_folder([Outcome(scenario(name=name))], folder), names))
    homes = {next(iter(verdicts(each))): each for each in (folder, *folder.glob("earlier/*"))}
    assert sorted(homes) == names
    for name, home in homes.items():
        assert [name.encode() in content for content in contents(home).values()] == [True] * 3


def test_the_examples_do_not_report_over_make_run(pytestconfig):
    assert Path(pytestconfig.getini("redquake_out")).parent == Path("redquake-report")


AS_WINDOWS = """
import os, runpy, signal, sys
{imports}
sys.platform = "win32"
sys.modules["fcntl"] = None
del signal.SIGHUP, os.fork
runpy.run_module("{module}", run_name="__main__")
"""


def as_windows(folder, module, *words, imports=""):
    program = AS_WINDOWS.format(module=module, imports=imports)
    return subprocess.run(
        [sys.executable, "-c", program, *words], cwd=folder, capture_output=True, text=True
    )


@pytest.mark.parametrize("word", ["--version", "--help", "run"])
def test_windows_is_refused_in_one_line(tmp_path, word):
    done = as_windows(tmp_path, "redquake", word)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert done.stderr.startswith("redquake: Windows is not supported")


def test_on_windows_only_the_tests_that_need_redquake_fail(tmp_path):
    (tmp_path / "test_some.py").write_text(
        "import redquake\n"
        "def test_unrelated(): pass\n"
        "def test_search(): redquake.verify('lock-token')\n"
        "def test_group(redquake_group): redquake.conform('unused', redquake_group)\n"
        "def test_fixture(redquake_server): pass\n"
    )
    words = ["--disable-plugin-autoload", "-p", "redquake.plugin", "-s", "--tb=line"]
    done = as_windows(tmp_path, "pytest", *words, imports="import pytest, pdb, asyncio, uuid")
    assert "2 failed, 1 passed, 1 error" in done.stdout, done.stdout + done.stderr
    assert "Windows is not supported" in done.stdout
    assert "fcntl" not in done.stdout


def test_the_local_world_is_refused_off_linux(main, monkeypatch, capsys):
    monkeypatch.setattr(sys, "platform", "darwin")
    assert main("chaos", "lock-token", "--on", "local", "--runs", 1) == 2
    assert "--on local needs Linux" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform != "linux", reason="--on local needs Linux")
def test_a_program_that_no_chosen_scenario_runs_is_refused(main, capsys):
    assert main("chaos", "lock-service", "--on", "local", "--server", "true") == 2
    assert "--server true would not be tested" in capsys.readouterr().err
