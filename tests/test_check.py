"""`redquake check`, and the public API, as users meet them."""

import gzip
import json
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

import redquake as api
from checkers.tests.notation import history
from redquake_checkers.elle.levels import LEVELS
from redquake_checkers.models import MODELS

DOCS = Path(__file__).parent.parent / "docs" / "histories.md"


@pytest.fixture
def save(tmp_path):
    def write(name, text):
        (tmp_path / name).write_text("".join(json.dumps(event) + "\n" for event in history(text)))
        return name

    return write


def test_each_file_is_judged_in_order_and_the_worst_sets_the_exit_code(in_process, save, tmp_path):
    good = save("good", "0 does write 1\n0 does read 1")
    stale = save("stale", "0 does write 1\n0 does read nil")
    idle = save("idle", "0 invoke read")
    odd = save("odd", "0 does write 1\n0 does pop")
    run = in_process("check", good, odd, stale, idle, "--model", "cas-register", "--json")
    results = json.loads(run.stdout)["results"]
    assert [(result["name"], result["verdict"]) for result in results] == [
        ("good", "valid"),
        ("odd", "unknown"),
        ("stale", "invalid"),
        ("idle", "unknown"),
    ]
    assert (results[0]["kind"], results[0]["operations"], results[0]["findings"]) == (
        "check",
        2,
        [],
    )
    assert run.returncode == 2
    assert 'odd, line 3: the model does not know the operation "pop"' in run.stderr
    for files, code in [([good], 0), ([idle, stale], 1), ([good, idle], 3)]:
        assert in_process("check", *files, "--model", "cas-register").returncode == code
    assert not (tmp_path / "redquake-report").exists()


def test_x_stops_at_the_first_invalid_file_and_jobs_is_accepted(in_process, save):
    files = save("idle", "0 invoke read"), save("bad", "0 does read 1"), "absent"
    run = in_process("check", *files, "--model", "cas-register", "-x", "--jobs", 2, "--json")
    assert [result["name"] for result in json.loads(run.stdout)["results"]] == ["idle", "bad"]
    assert run.returncode == 1


@pytest.mark.parametrize(("appends", "drawn"), [(20, 21), (80, 9)])
def test_a_long_witness_is_whole_in_the_report_and_short_in_the_terminal(
    in_process, save, tmp_path, appends, drawn
):
    name = save("h", '0 does append "a"\n' * appends + '0 does get "b"')
    run = in_process("check", name, "--model", "kv", "--out", "out")
    (result,) = json.loads((tmp_path / "out/results.json").read_text())["results"]
    (finding,) = result["findings"]
    assert (len(finding["operations"]), len(finding["more_operations"])) == (9, appends - 8)
    page = (tmp_path / "out/index.html").read_text()
    assert (page.count("<td><code>"), page.count('class="span ')) == (appends + 1, drawn)
    assert run.stdout.count("process 0") == 9
    assert f"and {appends - 8} more operations" in run.stdout


def test_gzip_on_stdin_with_an_initial_value(redquake, tmp_path):
    log = b"INFO  jepsen.util - 0\t:invoke\t:read\tnil\nINFO  jepsen.util - 0\t:ok\t:read\t[0 :a]\n"
    (tmp_path / "log").write_bytes(gzip.compress(log))
    with (tmp_path / "log").open("rb") as stdin:
        run = redquake(
            "check", "-", "--model", "cas-register", "--initial", '[0, "a"]', stdin=stdin
        )
    assert (run.returncode, "stdin: valid, 1 operation" in run.stdout) == (0, True)


def test_the_report_draws_a_cycle_and_keeps_text_as_text(redquake, save, tmp_path):
    key = r'"<b>\u001b\ud800{0}"'
    name = save("h", f"0 does txn [[:append {key} 1]]\n1 does txn [[:r {key} []]]")
    run = redquake("check", name, "--model", "list-append", "--out", "out")
    assert run.returncode == 1
    assert "#0 comes before #2: #0 returned before #2 began." in run.stdout
    assert "Levels ruled out: strict-serializable" in run.stdout
    page = (tmp_path / "out/index.html").read_text()
    assert "<b>" not in page
    assert "\x1b" not in page + run.stdout
    graph = ElementTree.fromstring(re.search(r'<svg class="witness cycle".*?</svg>', page, re.S)[0])
    assert [arrow.find("text").text for arrow in graph[:2]] == ["realtime", "rw"]
    failure = ElementTree.parse(tmp_path / "out/junit.xml").find(".//failure")
    assert failure.get("message") == "G-single-realtime"


def test_the_report_draws_the_states_that_an_operation_could_have_met(in_process, save, tmp_path):
    name = save(
        "h",
        "0 does write 1\n0 does write 1\n0 does read 1\n1 invoke write 2\n0 does read 1\n"
        "0 does read 2\n0 does read 1",
    )
    in_process("check", name, "--model", "cas-register", "--out", "out")
    page = (tmp_path / "out/index.html").read_text()
    assert "✗ #11 read 1" in page
    assert "could have met: 2<" in page


def test_the_model_in_the_manual_works_from_a_file(redquake, save, tmp_path):
    source = re.search(r"```python\n(# stack\.py.*?)```", DOCS.read_text(), re.S)[1]
    (tmp_path / "stack.py").write_text(source + "print('loaded')")
    pushes = "0 does push 1\n0 does push 2\n0 invoke pop\n"
    files = save("good", pushes + "0 ok pop 2"), save("bad", pushes + "0 ok pop 1")
    results = json.loads(redquake("check", *files, "--model", "stack.py", "--json").stdout)[
        "results"
    ]
    assert [result["verdict"] for result in results] == ["valid", "invalid"]
    assert results[1]["findings"][0]["states"] == ["[1 2]"]


@pytest.mark.parametrize(
    ("source", "code", "message"),
    [
        ("initial = 0\ndef step(state, call): return [state]", 3, "nothing was observed"),
        ("initial = 0\ndef step(state, call):\n while True: pass", 3, "time limit of 1 s"),
        ("x = 1", 2, "define exactly one redquake.Model"),
        ("\ndef step(", 2, "m.py, line 2:"),
        ("import absent", 2, "ModuleNotFoundError"),
    ],
)
def test_model_files(redquake, save, tmp_path, source, code, message):
    (tmp_path / "m.py").write_text(source)
    seconds = 1 if code == 3 else 60
    run = redquake("check", save("h", "0 does add 1"), "--model", "m.py", "--seconds", seconds)
    assert (run.returncode, message in run.stdout + run.stderr) == (code, True)


def test_the_help_and_the_manual_name_every_model_and_level(in_process):
    help_text = "".join(in_process("check", "--help").stdout.split())
    for name in (*MODELS, *LEVELS):
        assert name in help_text
        assert f"`{name}`" in DOCS.read_text()


def test_the_public_names_load_only_when_used():
    code = "import redquake, sys; print([name for name in sys.modules if 'redquake_' in name])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
    assert all(getattr(api, name).__name__ == name for name in api.__all__)
    assert api.check(history("0 does read 1"), "cas-register").verdict == "invalid"
