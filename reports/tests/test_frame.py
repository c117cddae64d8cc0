import io
import json
import re
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from redquake_core.chaos import Evidence, MessageTrace, Resharding
from redquake_core.check import CheckFinding, CheckResult, WitnessOperation
from redquake_core.errors import UsageError
from redquake_core.verdict import Outcome
from redquake_reports.drawings.lateness import draw_lateness
from redquake_reports.folder import check_folder, write_folder
from redquake_reports.junit import render_junit
from redquake_reports.page import render_page
from redquake_reports.shell import replay_command, shell_line
from redquake_reports.terminal import print_summary
from reports.tests.records import HOSTILE, SPELT_OUT, broken, chaos_finding, history, scenario


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def test_a_second_run_moves_the_first_to_earlier_and_keeps_everything_else(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    write_folder([Outcome(broken(), {"stories/a.json": b"first"})], tmp_path)
    names = ["index.html", "junit.xml", "results.json", "stories/a.json"]
    first = [(tmp_path / name).read_bytes() for name in names]
    write_folder([Outcome(scenario(name="later"))], tmp_path)
    earlier = [f"earlier/0001/{name}" for name in names]
    assert files_in(tmp_path) == sorted([*earlier, *names, "notes.txt"])
    assert [(tmp_path / name).read_bytes() for name in earlier] == first
    assert json.loads((tmp_path / "results.json").read_text())["results"][0]["name"] == "later"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("index.html", "<!doctype html><p>About redquake"),
        ("results.json", '{"format": 1, "results": []}'),
        ("junit.xml", '<?xml version="1.0"?><testsuites name="pytest"/>'),
        ("stories", "a file, not a folder"),
    ],
)
def test_a_users_file_is_never_replaced(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    with pytest.raises(UsageError, match=name):
        write_folder([Outcome(scenario())], tmp_path)
    assert (files_in(tmp_path), (tmp_path / name).read_text()) == ([name], content)


def test_an_edited_story_stays_and_ours_goes_beside_it(tmp_path):
    outcome = Outcome(broken(), {"stories/a.json": b"ours"})
    write_folder([outcome], tmp_path)
    (tmp_path / "stories/a.json").write_bytes(b"ours, edited")
    (written,) = write_folder([outcome], tmp_path)
    assert (tmp_path / "stories/a.json").read_bytes() == b"ours, edited"
    assert (tmp_path / written.findings[0].story).read_bytes() == b"ours"


def test_checking_a_folder_leaves_nothing(tmp_path):
    check_folder(tmp_path / "not" / "yet")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("judged", "failures", "errors"),
    [
        (scenario(), 0, 0),
        (broken(expected_anomaly="two-holders"), 0, 0),
        (broken(), 1, 0),
        (broken(expected_anomaly="never-freed"), 1, 0),
        (scenario(expected_anomaly="two-holders"), 1, 0),
        (scenario("unknown", reason="nothing ran"), 0, 1),
        (scenario("unknown", error="no such file"), 0, 1),
    ],
)
def test_junit_is_red_exactly_when_the_exit_code_is(judged, failures, errors):
    root = ElementTree.fromstring(render_junit([judged], Path()))
    assert (int(root.get("failures")), int(root.get("errors"))) == (failures, errors)
    assert (len(root.findall(".//failure")), len(root.findall(".//error"))) == (failures, errors)
    assert bool(judged.exit_code) == bool(failures + errors)


def test_users_text_stays_text():
    hostile = broken(HOSTILE, name=HOSTILE, claim=HOSTILE)

    junit = ElementTree.fromstring(render_junit([hostile], Path()))
    assert SPELT_OUT in junit.find(".//failure").text

    page = render_page([Outcome(hostile)], Path()).decode()
    assert "&lt;/script&gt;" in page
    assert not re.search("<img|[\x00\x1b\u202e]", page)

    print_summary([hostile], Path(), terminal := io.StringIO())
    assert SPELT_OUT in terminal.getvalue()
    assert "\x1b" not in terminal.getvalue()


def test_the_page_opens_with_the_verdict_and_puts_the_worst_first():
    page = render_page(
        [Outcome(scenario(name="fine")), Outcome(broken(name="bad"))], Path()
    ).decode()
    assert re.search("<h1>.*Something is wrong</h1>", page)
    assert re.findall(r"<h2>(\w+)", page) == ["Scenarios", "bad", "fine"]
    assert not re.search(r"https?:|src=", page)


def test_a_replay_line_is_safe_to_paste():
    assert replay_command(Path("my $out"), "s.json") == "redquake replay 'my $out/s.json'"
    assert replay_command(Path("-out"), "s.json") == "redquake replay ./-out/s.json"


def test_a_shell_line_gives_back_its_words_and_has_no_control_character(need):
    words = ["a b", "$(x) `y` 'z' \\ !", "new\nline \x1b[2J 'é\\"]
    line = shell_line(["printf", r"%s\0", *words])
    assert line.isprintable()
    printed = subprocess.check_output([need("bash"), "-c", line]).decode()
    assert printed.split("\0")[:-1] == words


def test_short_evidence_is_in_the_terminal():
    evidence = Evidence(
        logs={"dies": "early\n" * 9 + "panic"},
        resharding=Resharding(
            change="from 1 shard to 2",
            keys_before={"a": 1000},
            keys_after={"a": 500, "b": 499},
            share_moved=0.499,
            share_lost=0.001,
        ),
        messages=[
            MessageTrace(message="m", due_ms=0, lateness_ms=lateness_ms, hops=[])
            for lateness_ms in (-5, 10, 9000, None)
        ],
        traceback="Traceback:\nKeyError: 1",
    )
    result = scenario("invalid", findings=[chaos_finding("dies", evidence=evidence)])
    print_summary([result], None, terminal := io.StringIO())
    for words in (
        "50% of the keys moved, and under 1% were lost",
        "keys after   a: 500, b: 499",
        "4 messages: median lateness 10 ms, worst 9 s, 1 came early, 1 never came.",
        "  KeyError: 1\n",
        "panic",
    ):
        assert words in terminal.getvalue()


def test_the_page_stops_growing_with_the_history():
    def size(operations):
        held = scenario(history="histories/a.jsonl", stories=2)
        return len(render_page([Outcome(held, {held.history: history(operations)})], Path()))

    assert size(50_000) < 1.2 * size(5000) < 300_000


def test_the_page_stops_growing_with_the_witness():
    operations = [
        WitnessOperation(
            index=2 * n, completion_index=2 * n + 1, process=n, type="ok", f="add", value=n
        )
        for n in range(50_000)
    ]
    finding = CheckFinding(
        anomaly="lost", sentences=["#0"] * 50_000, operations=operations, more_operations=operations
    )
    checked = CheckResult(
        name="h", verdict="invalid", operations=10**6, model="set", findings=[finding]
    )
    assert len(render_page([Outcome(checked)], Path())) < 200_000


@pytest.mark.parametrize(
    ("files", "why"), [({}, "is missing"), ({"histories/a.jsonl": b'{"index'}, "is damaged")]
)
def test_a_page_says_why_it_has_no_plots(files, why):
    assert f"histories/a.jsonl {why}" in render_page([Outcome(broken(), files)], Path()).decode()


def test_a_scenario_that_fails_to_break_is_worse_than_one_that_breaks_as_listed():
    results = [kind(expected_anomaly="two-holders") for kind in (broken, scenario)]
    page = render_page(list(map(Outcome, results)), Path()).decode()
    assert re.search('The worst result.*?href="#(.*?)"', page, re.S)[1] == "result-2"


def test_a_known_bug_opens_the_page_before_a_documented_limit():
    results = [
        broken(name=name, expected_anomaly="two-holders", why_it_breaks=why)
        for name, why in {"limited": "A documented limit: so.", "buggy": "A slip."}.items()
    ]
    page = render_page([Outcome(result) for result in results], Path()).decode()
    assert re.findall(r"What broke, as expected\s+· (\w+)", page) == ["buggy"]


def test_the_worst_lateness_can_be_read_off_its_axis():
    trace = MessageTrace(message="m", due_ms=0, lateness_ms=5300, hops=[])
    assert list(draw_lateness([trace]).lateness.values()) == ["0 s", "2 s", "4 s", "5.3 s"]
