import io
import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

from redquake_core.chaos import ChaosFinding, ChaosResult, Moment, Span, Timeline
from redquake_core.errors import UsageError
from redquake_core.verdict import Outcome
from redquake_reports.folder import check_folder, write_folder
from redquake_reports.junit import render_junit
from redquake_reports.page import render_page
from redquake_reports.shell import replay_command
from redquake_reports.terminal import print_summary

HOSTILE = '<script>x</script>"]]>[bold]\x1b[2J\x00\ufffe\u202e'


def result(verdict="valid", **fields):
    return ChaosResult(**{"name": "a-lock", "verdict": verdict, "operations": 9} | fields)


def broken(text="two-holders", story="stories/a.json", **fields):
    moment = Moment(time_ms=1, lane=text, kind="culprit", label=text, sentence=text)
    span = Span(lane=text, kind="hold", first=0, last=None)
    finding = ChaosFinding(
        anomaly=text,
        explanation=[text],
        steps=[],
        timing_dependent=True,
        story=story,
        history="histories/a.jsonl",
        timeline=Timeline(lanes=[text], moments=[moment], spans=[span]),
    )
    return result("invalid", findings=[finding], **fields)


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def test_a_second_run_replaces_the_reports_and_keeps_everything_else(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    write_folder([Outcome(broken(), {"stories/a.json": b"first"})], tmp_path)
    write_folder([Outcome(result(name="later"))], tmp_path)
    reports = ["index.html", "junit.xml", "notes.txt", "results.json", "stories/a.json"]
    assert files_in(tmp_path) == reports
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
        write_folder([Outcome(result())], tmp_path)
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
        (result(), 0, 0),
        (broken(expected_anomaly="two-holders"), 0, 0),
        (broken(), 1, 0),
        (broken(expected_anomaly="never-freed"), 1, 0),
        (result(expected_anomaly="two-holders"), 1, 0),
        (result("unknown", reason="nothing ran"), 0, 1),
        (result("unknown", error="no such file"), 0, 1),
    ],
)
def test_junit_is_red_exactly_when_the_exit_code_is(judged, failures, errors):
    root = ElementTree.fromstring(render_junit([judged], Path()))
    assert (int(root.get("failures")), int(root.get("errors"))) == (failures, errors)
    assert (len(root.findall(".//failure")), len(root.findall(".//error"))) == (failures, errors)
    assert bool(judged.exit_code) == bool(failures + errors)


def test_users_text_stays_text():
    hostile = broken(HOSTILE, name=HOSTILE, claim=HOSTILE)
    spelt_out = r'<script>x</script>"]]>[bold]\x1b[2J\x00\ufffe\u202e'

    junit = ElementTree.fromstring(render_junit([hostile], Path()))
    assert spelt_out in junit.find(".//failure").text

    page = render_page([Outcome(hostile)], Path()).decode()
    assert "&lt;script&gt;" in page
    assert not re.search("<script>x|[\x00\x1b\u202e]", page)

    print_summary([hostile], Path(), terminal := io.StringIO())
    assert spelt_out in terminal.getvalue()
    assert "\x1b" not in terminal.getvalue()


def test_the_page_opens_with_the_verdict_and_puts_the_worst_first():
    page = render_page([Outcome(result(name="fine")), Outcome(broken(name="bad"))], Path()).decode()
    assert re.search("<h1>.*Something is wrong</h1>", page)
    assert re.findall(r"<h2>(\w+)", page) == ["Scenarios", "bad", "fine"]
    assert not re.search(r"https?:|src=", page)


def test_a_replay_line_is_safe_to_paste():
    assert replay_command(Path("my $out"), "s.json") == "redquake replay 'my $out/s.json'"
    assert replay_command(Path("-out"), "s.json") == "redquake replay ./-out/s.json"
