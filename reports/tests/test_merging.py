import json
from pathlib import Path

import pytest
from msgspec.structs import replace

from redquake_core.errors import UsageError
from redquake_core.steps import Crash
from redquake_core.verdict import Outcome
from redquake_reports.folder import write_folder
from redquake_reports.merging.comparing import compare_runs
from redquake_reports.merging.parcels import pack, write_parcels
from redquake_reports.merging.reading import read_runs
from redquake_reports.summary import render_summary
from reports.tests.records import HOSTILE, broken, chaos_finding, difference, scenario, target

GET, LLEN, GETDEL = map(difference, ["GET", "LLEN", "GETDEL"])


def changes(earlier, later):
    (comparison,) = compare_runs([replace(earlier, run="a"), replace(later, run="b")])
    return {change: titles for change, titles in comparison.changes.items() if titles}


def test_two_runs_give_new_fixed_and_unchanged():
    assert changes(target(GET, LLEN), target(LLEN, GETDEL)) == {
        "new": ["GETDEL is wrong"],
        "fixed": ["GET is wrong"],
        "unchanged": ["LLEN is wrong"],
    }


def strlen(title, **fields):
    return replace(difference("STRLEN"), title=title, **fields)


MISSING = strlen("-1 if missing", keys=["missing"], wrong=["negative"], answer="-1")
OFF_BY_ONE = strlen("off by one", keys=["present"], wrong=["too high"])


def test_another_bug_with_the_same_cause_is_new():
    assert changes(target(MISSING), target(OFF_BY_ONE, fixed=[MISSING.cause])) == {
        "new": ["off by one"],
        "fixed": ["-1 if missing"],
    }
    assert changes(target(MISSING), target(OFF_BY_ONE))["not reached"] == ["-1 if missing"]


def test_findings_of_one_cause_pair_one_to_one():
    found = changes(target(strlen("released")), target(MISSING, OFF_BY_ONE))
    assert found == {"new": ["off by one"], "unchanged": ["-1 if missing"]}


def test_answers_count_only_for_the_same_steps():
    other = replace(MISSING, answer="-2")
    assert "new" in changes(target(MISSING), target(other))
    assert "new" not in changes(target(MISSING), target(replace(other, steps=other.steps * 2)))


def test_one_passing_story_does_not_fix_two_bugs():
    later = target(sent={"STRLEN": 0}, fixed=[MISSING.cause])
    assert list(changes(target(MISSING, OFF_BY_ONE), later)) == ["not reached"]


def test_an_accepted_difference_is_unchanged():
    assert changes(target(GET), target(known=[GET])) == {"unchanged": ["GET is wrong"]}


@pytest.mark.parametrize(
    "later",
    [
        target(sent={"LLEN": 500}),
        target(sent={"GET": 0}),
        target(sent={"GET": 3}),
        target(verdict="unknown", reason="interrupted"),
        target(verdict="unknown", error="unreachable"),
        target(difference("GET", title="GET hangs", cause="GET: hangs")),
    ],
)
def test_what_the_later_run_did_not_reach_is_not_fixed(later):
    found = changes(target(GET), later)
    assert ("fixed" in found, found["not reached"]) == (False, ["GET is wrong"])


@pytest.mark.parametrize(
    ("later", "change"),
    [
        (scenario(stories=50, faults={"crash": 9}), "fixed"),
        (scenario(stories=5, faults={"crash": 9}), "not reached"),
        (scenario(stories=50, faults={"crash": 0, "pause": 9}), "not reached"),
        (scenario("unknown", stories=50, faults={"crash": 9}), "not reached"),
    ],
)
def test_a_story_is_fixed_only_by_as_many_stories_with_its_faults(later, change):
    finding = chaos_finding(steps=[Crash(host="server", duration_ms=1)])
    earlier = scenario("invalid", stories=50, findings=[finding])
    assert changes(earlier, later) == {change: ["two-holders"]}


def test_other_targets_and_other_worlds_are_not_compared():
    results = [target(GET), target(name="other"), broken(world="sim"), scenario(world="local")]
    assert compare_runs([replace(each, run=str(n)) for n, each in enumerate(results)]) == []


@pytest.fixture
def folder(tmp_path):
    write_folder([Outcome(broken())], tmp_path / "run")
    return tmp_path / "run"


def edit(folder, old, new):
    text = (folder / "results.json").read_text()
    assert old in text
    (folder / "results.json").write_text(text.replace(old, new))


@pytest.mark.parametrize(
    "path", ["../secret", "stories/../../secret", "/secret", "javascript:x", "index.html", ""]
)
def test_a_path_never_leads_outside_its_folder(folder, path):
    edit(folder, "histories/a.jsonl", path)
    with pytest.raises(UsageError, match="is not in this folder's stories or histories"):
        read_runs([folder])


def test_nor_does_a_link(folder, tmp_path):
    (tmp_path / "a.jsonl").write_text("secret")
    (folder / "histories").symlink_to(tmp_path)
    with pytest.raises(UsageError, match="is not in this folder's"):
        read_runs([folder])


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        ('"format": 1', '"format": 2', "results format 2 is unknown; this version reads 1"),
        ('"format": 1,', "", "not redquake's results: Object missing required field `format`"),
        ('"verdict": "invalid"', '"verdict": "maybe"', r"Invalid enum value 'maybe'"),
        ('"verdict": "invalid"', '"verdict": "valid"', "there are findings, but the verdict is"),
        ('"first": 0', '"first": 7', "names a moment that is not there"),
        ('"interrupted"', "", "damaged"),
    ],
)
def test_damaged_results_get_a_clear_error(folder, old, new, error):
    edit(folder, old, new)
    with pytest.raises(UsageError, match=f"results.json: .*{error}"):
        read_runs([folder])


def test_a_page_or_a_folder_of_reports_is_told_what_to_give(folder):
    with pytest.raises(UsageError, match="is a page; give its folder"):
        read_runs([folder / "index.html"])
    with pytest.raises(UsageError, match=r"holds some; give them as .*\*$"):
        read_runs([folder.parent])
    write_folder([Outcome(broken())], folder / "replay")
    assert len(read_runs([folder])) == 1


def test_a_story_of_an_unknown_format_gets_a_clear_error(folder):
    (folder / "stories").mkdir()
    (folder / "stories/a.json").write_text('{"format": 9}')
    with pytest.raises(UsageError, match=r"a\.json: story format 9 is unknown"):
        read_runs([folder])


def test_results_read_alike_as_windows_saves_them(folder):
    before = read_runs([folder])
    path = folder / "results.json"
    path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert read_runs([folder]) == before


def test_the_summary_keeps_text_as_text_and_fits_a_job_page():
    summary = render_summary([broken(HOSTILE, name=HOSTILE)], Path()).decode()
    assert not any(active in summary for active in ("<img", "[a](b)", "\x1b", ")|"))
    many = [broken("x" * 400, name=f"{number}") for number in range(2000)]
    assert len(render_summary(many, Path())) < 1 << 20


def test_workers_outcomes_become_one_report(tmp_path):
    url = "redis://:hunter2@127.0.0.1:1"
    outcomes = [
        Outcome(target(name=url, sent={"GET": 5})),
        Outcome(broken(), {"histories/a.jsonl": b"\xff"}),
        Outcome(target(LLEN, name=url, sent={"LLEN": 7})),
    ]
    parcels = list(map(pack, outcomes))
    assert "hunter2" not in "".join(parcels)
    write_parcels(parcels, tmp_path)
    joined, lock = json.loads((tmp_path / "results.json").read_text())["results"]
    assert (joined["verdict"], joined["operations"], lock["name"]) == ("invalid", 300, "a-lock")
    assert [each["status"] for each in joined["commands"]] == ["passed", "differs"]
    assert (tmp_path / "histories/a.jsonl").read_bytes() == b"\xff"
