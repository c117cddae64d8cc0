"""Every test here also fails on a console error, a dialog or a request for anything else."""

import sys
from itertools import combinations
from pathlib import Path

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect, sync_playwright

from chaos.tests.setups import setup
from chaos.tests.test_workers import CRASH, JOB, pops
from chaos.tests.test_workers import run as run_workers
from conformance.tests.conftest import PLANTED_SERVER
from redquake_chaos.replay import replay
from redquake_conformance.replay import replay as replay_commands
from redquake_conformance.setup.opening import TargetSpec
from redquake_core.chaos import (
    Evidence,
    FaultCost,
    Hop,
    MessageTrace,
    Moment,
    Resharding,
    StackFigures,
    SweepCoverage,
    SweptPoint,
    Timeline,
    WriteStretch,
)
from redquake_core.check import CheckFinding, CheckResult, Dependency, WitnessOperation
from redquake_core.conformance import Race, RaceCall
from redquake_core.history import encode_history
from redquake_core.story import read_story
from redquake_core.verdict import Outcome
from redquake_reports.folder import write_folder
from redquake_reports.kinds.conformance import lines
from redquake_reports.merging.reading import read_runs
from reports.tests.records import (
    HOSTILE,
    SPELT_OUT,
    broken,
    chaos_finding,
    difference,
    history,
    scenario,
    target,
)
from reports.tests.shells import in_shell

STORED = Path(__file__).parents[2] / "tests" / "stored" / "format-1"


@pytest.fixture(scope="module")  # no longer, as Playwright keeps this thread's event loop busy
def browser(need):
    with sync_playwright() as playwright:
        quiet = ["--disable-gpu", "--disable-background-networking"]
        yield playwright.chromium.launch(executable_path=need("chromium"), args=quiet)


@pytest.fixture(scope="module")
def tab(browser):
    """One for all tests, as each new one starts a process."""
    return browser.new_page(permissions=["clipboard-read", "clipboard-write"], offline=True)


@pytest.fixture
def show(tab, tmp_path):
    """show(outcome or result, ..) writes a report, and opens it from disk."""
    url, troubles = (tmp_path / "index.html").as_uri(), []
    listeners = dict.fromkeys(("console", "pageerror", "dialog"), lambda it: troubles.append(it))
    listeners["request"] = lambda request: request.url == url or troubles.append(request)

    def open_report(*shown, width=1280, color_scheme="light", page=tab):
        write_folder([o if isinstance(o, Outcome) else Outcome(o) for o in shown], tmp_path)
        page.set_viewport_size({"width": width, "height": 900})
        page.emulate_media(color_scheme=color_scheme)
        page.goto(url)
        return page

    for event, listener in listeners.items():
        tab.on(event, listener)
    yield open_report
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert troubles == []


@pytest.fixture(scope="module")
def lock_story():
    story = read_story(STORED / "chaos-story.json")
    return replay(setup(story.scenario), story)


def race(text):
    calls = [
        RaceCall(client=1, commands=[text], reply=text, sent_us=0, replied_us=400),
        RaceCall(client=2, commands=["BLPOP"], reply="", sent_us=200, replied_us=None, fits=False),
    ]
    return Race(shown=3, tries=20, calls=calls)


def cost(title, *stretches, **fields):
    """Each stretch is an outcome, and when it ends. A write takes 20 ms."""
    starts_ms = [-1000, *(end_ms for _, end_ms in stretches)]
    usual = {"kind": "crash", "duration_ms": 4000, "failover_ms": None, "writes_acknowledged": 400}
    return FaultCost(
        title=title,
        stretches=[
            WriteStretch(outcome=outcome, start_ms=start, end_ms=end, writes=(end - start) // 20)
            for (outcome, end), start in zip(stretches, starts_ms, strict=False)
        ],
        **usual | {"writes_lost": 0, "unavailable_ms": 0} | fields,
    )


def everything(text):
    """A result of each kind, with all that it can hold, and `text` wherever users' text goes."""
    evidence = Evidence(
        logs={text: text},
        resharding=Resharding(
            change=text,
            keys_before={text: 4},
            keys_after={"b": 3},
            share_moved=0.75,
            share_lost=0.25,
        ),
        messages=[
            MessageTrace(
                message=f"m{number} {text}",
                due_ms=1000 * number,
                lateness_ms=lateness_ms,
                hops=[Hop(time_ms=0, lane=text, what=f"sent as m{number}")],
            )
            for number, lateness_ms in enumerate([5, None, 9000])
        ],
        traceback=text,
    )
    proof = CheckFinding(
        anomaly=text,
        sentences=[text],
        operations=[
            WitnessOperation(
                index=n, completion_index=n + 2, process=text, type="ok", f=text, value=1, text=text
            )
            for n in (0, 1)
        ],
        cycle=[Dependency(before=n, after=1 - n, kind="rw", reason=text) for n in (0, 1)],
    )
    files = {"histories/a.jsonl": history(300, text, text)}
    finding = chaos_finding(text, evidence=evidence, witness=proof)
    wrong = difference("GET", title=text, script=[text], expected=text, actual=text, output=[text])
    wrong = replace(wrong, cause=f"GET: {text}", script=[f"GET {text}"], race=race(text))
    stack = StackFigures(settings={text: {text: text}}, faults=[cost(text, ("kept", 9))])
    return [
        Outcome(target(wrong, wrong, name=text, server=text, notes=[text], wording=[text])),
        Outcome(scenario("invalid", name=text, claim=text, findings=[finding]), files),
        Outcome(scenario(history="histories/a.jsonl", stories=2, stack=stack), files),
        CheckResult(name=text, verdict="invalid", operations=2, model=text, findings=[proof]),
        scenario("unknown", error=text),
    ]


def copied(page, button):
    page.get_by_role("button", name=button).first.click()
    expect(page.locator(".toast")).to_have_text("Copied")
    return page.evaluate("navigator.clipboard.readText()")


def chart_width(page):
    return page.locator(".chart").evaluate("chart => chart.getBoundingClientRect().width")


def test_it_opens_with_the_verdict_and_the_worst_finding(show):
    known = broken(expected_anomaly="two-holders")
    page = show(scenario(), known, target(difference("GET"), difference("LLEN")))
    expect(page.locator("h1")).to_contain_text("Something is wrong")
    expect(page.locator(".worst .title")).to_have_text("GET is wrong")
    expected, actual = (side.bounding_box() for side in page.locator(".worst dd").all())
    assert expected["y"] == actual["y"] < 400


def test_search_narrows_commands_and_findings(show):
    page = show(target(difference("GET"), difference("LLEN")))
    commands, findings = page.locator(".matrix li:visible"), page.locator(".finding:visible")
    page.keyboard.press("/")
    page.keyboard.type("get")
    expect(commands).to_have_text(["✗ GET 50", "✓ GETDEL 50"])
    expect(findings).to_contain_text(["GET is wrong"])
    expect(findings).to_have_count(1)
    page.get_by_role("searchbox").fill("list")
    page.get_by_role("button", name="not sent").press("Space")
    expect(commands).to_have_text(["○ LPOP"])
    page.get_by_role("searchbox").fill("(.*")
    expect(page.locator("#filters")).to_contain_text("No matches")


def test_the_profile_and_the_gaps_come_before_the_matrix(show):
    result = replace(target(), profile="valkey-9", server="valkey 9.1.2", untested=["SAVE", "SYNC"])
    expected = "Expected the answers of the profile valkey-9; the target reports valkey 9.1.2."
    assert next(iter(lines(result, None))).text == expected
    page = show(result)
    expect(page.get_by_text(expected)).to_be_in_viewport()
    page.get_by_role("link", name="Not tested: 2 commands and options.").press("Enter")
    expect(page.get_by_text("SAVE, SYNC")).to_be_in_viewport()


def test_targets_stand_side_by_side_in_one_matrix(show):
    other = target(name="other", sent={"LLEN": 5})
    page = show(replace(target(difference("GET")), run="a"), replace(other, run="b"))
    page.get_by_role("searchbox").fill("string")
    cells = ["✗ differs", "○ not sent", "✓ passed", "○ not sent"]
    expect(page.locator(".targets td:visible")).to_have_text(cells)


def test_what_changed_comes_before_what_is_fixed_and_leads_to_it(show):
    page = show(replace(target(difference("GET")), run="a"), replace(target(), run="b"))
    expect(page.locator(".card").first).to_contain_text("0 new, 1 fixed, 0 unchanged")
    page.locator(".change").get_by_role("link", name="GET is wrong").click()
    expect(page.locator(".finding.current")).to_be_in_viewport()


def test_the_table_tells_bugs_from_documented_limits(show):
    limit = {"expected_anomaly": "two-holders", "why_it_breaks": "A documented limit: so."}
    page = show(
        broken(**limit),
        broken("no-progress", **limit),
        broken(expected_anomaly="two-holders", why_it_breaks="A late DEL."),
        scenario(),
    )
    natures = ["§ documented limit", "✗ bug", "✗ known bug", "✓ holds"]
    expect(page.locator(".scenarios .badge")).to_have_text(natures)


def test_the_timeline_zooms_by_button_wheel_and_key(show, lock_story):
    page = show(lock_story)
    view, whole = page.locator(".timeline .scroll"), chart_width(page)
    page.get_by_role("button", name="Zoom in").click()
    once = chart_width(page)
    view.press("+")
    twice = chart_width(page)
    view.dispatch_event("wheel", {"ctrlKey": True, "deltaY": -100})
    assert whole < once < twice < chart_width(page)

    scrolled, box = view.evaluate("view => view.scrollLeft"), view.bounding_box()
    page.mouse.move(box["x"] + 200, box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + 100, box["y"] + 50)
    page.mouse.up()
    assert view.evaluate("view => view.scrollLeft") == pytest.approx(scrolled + 100, abs=1)
    view.press("0")
    assert chart_width(page) == whole


def test_sentences_and_pins_point_at_each_other(show, lock_story):
    page = show(lock_story)
    expect(page.locator(".lanes text")).to_have_text(["client 0", "client 1", "server"])
    expect(page.locator(".pin:is(.witness, .culprit) .count")).to_have_text(["5", "8"])
    page.locator(".story li").nth(2).click()
    expect(page.locator(".pin.fault.chosen .count")).to_have_text("3")
    page.locator(".timeline .scroll").press("ArrowDown")
    expect(page.locator("li.chosen")).to_contain_text("lease runs out")
    page.locator(".pin.culprit .count").click()
    expect(page.locator(".readout")).to_contain_text("client 0 takes the lock")


def test_a_copied_story_breaks_the_lock(show, lock_story, tmp_path):
    page = show(lock_story)
    assert "two-holders in 5 steps" in in_shell([copied(page, "Copy as shell")], tmp_path)


def test_copied_redis_cli_lines_show_the_finding(show, start, need, tmp_path):
    need("redis-cli")
    port = start(sys.executable, PLANTED_SERVER, "COPY:shares", "--port", "{port}")
    url = f"redis://127.0.0.1:{port}"
    page = show(replay_commands(read_story(STORED / "conformance-story.json"), TargetSpec(url)))
    lines = copied(page, "Copy as redis-cli")
    assert in_shell([lines], tmp_path).endswith('1) "a"\n2) "a"\n')
    assert f"```sh\n{lines}```" in copied(page, "Copy as Markdown")
    assert "def test_copy_makes_two_keys_share_one_value" in copied(page, "Copy as pytest")


def test_any_message_can_be_traced(show):
    page = show(everything("text")[1])
    trace = page.locator(".trace:visible")
    expect(trace).to_contain_text("sent as m1")  # the one that never came
    page.get_by_role("combobox").press("ArrowDown")
    expect(trace).to_contain_text("sent as m2")
    page.locator(".traces .sign").last.click()
    expect(trace).to_contain_text("sent as m0")


def test_hostile_text_stays_text(show):
    page = show(*everything(HOSTILE))
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)
    expect(page.locator(".worst dd").first).to_have_text(SPELT_OUT)
    expect(page.locator(".cycle")).to_have_count(2)
    assert "\x1b" not in page.content() + copied(page, "Copy as Markdown")


def test_nothing_sticks_out_of_a_narrow_screen(show):
    page = show(*everything("long" * 60), width=360)
    page.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_it_follows_the_dark_theme_until_told_otherwise(show):
    page = show(scenario(), color_scheme="dark")
    expect(page.locator(".card")).to_have_css("background-color", "rgb(27, 30, 35)")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator(".card")).to_have_css("background-color", "rgb(255, 255, 255)")


def test_it_reads_without_scripts(show, browser, lock_story):
    page = show(lock_story, page=browser.new_page(java_script_enabled=False, offline=True))
    for part in ("li.culprit", ".pin.culprit", ".dots", ".offers summary"):
        expect(page.locator(part)).to_be_visible()
    expect(page.locator("button:visible")).to_have_count(0)


def many_findings():
    """A general finding, one each of GET and LLEN, and 27 of other commands."""
    general = difference(
        "GET", title="All hang up", cause="*: hangs up", severity="hang", commands=["GET", "LLEN"]
    )
    others = [f"C{number}X" for number in range(27)]
    return target(
        general,
        *map(difference, others),
        difference("GET"),
        difference("LLEN", severity="type"),
        sent=dict.fromkeys([*others, "GET", "LLEN", "LPOP"], 5),
    )


def titles(page):
    return page.locator(".finding:visible > summary strong")


def test_a_command_leads_to_its_own_findings_and_back(show):
    page = show(many_findings())
    expect(page.locator(".causes p").first).to_have_text("Hang or hang-up: hangs up 1")
    cell = page.locator(".matrix").get_by_role("link", name="LLEN")
    cell.press("Enter")
    page.reload()
    expect(titles(page)).to_have_text(["LLEN is wrong", "All hang up"])
    expect(page.locator(".finding .sides").first).to_be_in_viewport()
    page.go_back()
    expect(cell).to_be_in_viewport()
    expect(cell).to_be_focused()
    page.go_forward()
    page.get_by_role("link", name="↑ All commands").click()
    expect(page.locator("#commands h3")).to_be_in_viewport()
    page.get_by_role("searchbox").fill("list")
    expect(titles(page)).to_have_count(2)
    page.get_by_role("link", name="All 30 findings").click()
    expect(page.locator(".finding:not([hidden])")).to_have_count(30)


def test_findings_are_searched_filtered_and_grouped(show):
    general = difference("GET", title="All", cause="*: fails", commands=["GET", "GETDEL"])
    wrong = [difference("LPOP", severity="state"), difference("LLEN"), difference("GETDEL")]
    page = show(target(*wrong, general, unsupported=["RESTORE ABSTTL"]))
    search = page.get_by_role("searchbox")
    for query, commands in {
        "list": ["LPOP", "LLEN"],
        "LLEN, LPOP": ["LPOP", "LLEN"],
        "llen lpop": ["LPOP", "LLEN"],
        "state list": ["LPOP"],
    }.items():
        search.fill(query)
        expect(titles(page)).to_have_text([f"{each} is wrong" for each in commands])
    search.fill("absttl")
    expect(page.locator("#not-compared li:visible")).to_have_text("RESTORE ABSTTL Unsupported")
    page.go_back()  # all that was typed is one step
    expect(search).to_have_value("")
    page.get_by_label("Grouping").select_option("command")
    headings = ["GETDEL 1", "LLEN 1", "LPOP 1", "Many commands 1"]
    expect(page.locator(".finding-list h4")).to_have_text(headings)
    page.locator("[name=group]").select_option("list")
    page.locator("[name=kind]").select_option("value")
    expect(titles(page)).to_have_text(["LLEN is wrong"])
    expect(page.locator(".matrix li:visible")).to_have_text(["✗ LLEN 50"])


def test_a_long_list_starts_with_its_causes_and_each_has_a_view(show):
    late = [difference(name, cause=f"{name}: is late, or lost") for name in ("GET", "LLEN")]
    others = [difference(f"C{number}X") for number in range(197)]
    page = show(target(difference("LPOP", cause="LPOP: is odd"), *late, *others))
    causes = [
        f"Wrong value: {each}" for each in ("is late, or lost 2", "is wrong 197", "other causes 1")
    ]
    expect(page.locator(".causes p")).to_have_text(causes)
    link = page.locator(".causes a").first
    link.press("Enter")
    page.reload()
    expect(titles(page)).to_have_text(["GET is wrong", "LLEN is wrong"])
    expect(page.locator(".matrix li:visible")).to_have_text(["✗ GET 50", "✗ LLEN 50"])
    page.go_back()
    expect(link).to_be_focused()


def test_findings_with_one_title_are_told_apart_and_found_by_their_commands(show):
    scripts = (["GET k1"], ["GET k1 EXTRA", "PING"], ["LLEN k1"], ["LLEN k2"])
    page = show(target(*(difference(lines[0].split()[0], script=lines) for lines in scripts)))
    expect(page.locator(".call:visible")).to_have_text([lines[0] for lines in scripts])
    page.locator("[name=q]").fill("extra")
    expect(page.locator(".call:visible")).to_have_text(["GET k1 EXTRA"])


def test_a_command_with_no_finding_of_its_own_stands_apart(show):
    general = difference("GET", cause="*: hangs up", commands=["GET", "LLEN"])
    page = show(target(general, difference("GET")))
    expect(page.locator(".matrix .shared")).to_have_text(["✗ LLEN 50"])
    expect(page.locator(".marks")).to_contain_text("has no finding of its own")


def test_columns_are_named_without_folders_unless_those_tell_them_apart(show):
    names = ["/opt/bin/python src/mine.py {port}", "/a/server", "/b/server", "redis://h:1/2"]
    twice = [target(name="/c/mine", run=run) for run in ("old", "new")]
    page = show(*(target(name=name) for name in names), *twice)
    labels = ["python mine.py {port}", *names[1:], "old: mine", "new: mine"]
    expect(page.locator(".targets thead a")).to_have_text(labels)


def test_keys_step_through_findings_and_an_open_one_has_a_link(show):
    page = show(target(*map(difference, "ABCD")))
    for key in ("/", "Enter", "j", "j", "j", "k", "Enter"):
        page.keyboard.press(key)
    page.wait_for_url("**#result-1-2")
    expect(page.locator(".finding[open] > summary strong")).to_have_text(["B is wrong"])


def test_a_merged_report_narrows_by_target_and_works_on_a_phone(show):
    first, second = target(difference("GET")), target(difference("LLEN"), name="b")
    page = show(first, second, target(name="c"), width=360)
    rows = page.locator(".targets th[scope=row]:visible")
    page.locator(".tall").evaluate("view => view.scrollTo(1000, 0)")
    assert 0 < rows.first.bounding_box()["x"] < 30
    page.get_by_role("button", name="passed").click()
    expect(rows).to_have_text(["GETDEL"])
    page.locator("[name=target]").select_option("result-2")
    expect(rows).to_have_text(["GET", "GETDEL"])
    page.get_by_role("button", name="passed").click()
    expect(titles(page)).to_have_text(["LLEN is wrong"])
    expect(page.locator(".marks")).to_contain_text("passed: succeeded at least once")


def test_filters_that_take_several_lines_do_not_cover_what_a_link_leads_to(show):
    page = show(many_findings(), target(name="a long name " * 5), width=970)
    page.get_by_role("link", name="All 30 findings").click()
    filters, heading = (page.locator(each).bounding_box() for each in ("#filters", "#findings h3"))
    assert 0 <= heading["y"] - filters["y"] - filters["height"] < 40


def test_the_wrong_part_of_a_long_reply_is_marked_and_in_view(show):
    same = "a" * 5000
    page = show(target(difference("GET", expected=f"{same}b{same}", actual=f"{same}c{same}")))
    expect(page.locator(".worst mark")).to_have_text(["b", "c"])
    expect(page.locator(".worst mark").last).to_be_in_viewport()


def test_scenarios_are_searched_and_lead_back(show):
    page = show(broken(name="b"), *(scenario(name=f"lock-{number}") for number in range(6)))
    page.get_by_role("searchbox").fill("two-holders, lock-5")
    expect(page.locator(".scenarios th[scope=row]:visible")).to_have_text(["b", "lock-5"])
    page.get_by_role("link", name="lock-5").click()
    page.locator("#result-7").get_by_role("link", name="All scenarios").click()
    expect(page.locator("#scenarios h2")).to_be_in_viewport()


def test_a_crowded_timeline_shows_its_fault_and_proof_and_no_labels_overlap(show):
    kinds = ["fault", *["operation"] * 58, "culprit"]
    moments = [
        Moment(time_ms=at, lane=f"c{at % 2}", kind=kind, label=f"a long label {at}", sentence="s")
        for at, kind in enumerate(kinds)
    ]
    told = Timeline(lanes=["c0", "c1"], moments=moments, spans=[])
    page = show(scenario("invalid", findings=[chaos_finding(timeline=told)]), width=400)
    page.locator(".chart").scroll_into_view_if_needed()
    expect(page.locator(".pin.minor").first).to_be_attached()
    for kind in ("fault", "culprit"):
        expect(page.locator(f".pin.{kind} .label")).to_be_visible()
        expect(page.locator(f".pin.{kind} .count")).to_be_in_viewport()
    boxes = page.locator(".chart text:visible").evaluate_all(
        "all => all.map(each => each.getBoundingClientRect().toJSON())"
    )
    for a, b in combinations(boxes, 2):
        across = min(a["right"], b["right"]) - max(a["left"], b["left"])
        assert across <= 0 or min(a["bottom"], b["bottom"]) - max(a["top"], b["top"]) <= 2


def test_the_opening_card_has_the_lines_of_the_fault_and_the_proof(show, lock_story):
    page = show(lock_story, scenario())
    lines = page.locator(".worst li").evaluate_all("all => all.map(each => each.value)")
    assert {3, 5, 8} <= set(lines)
    assert 1 not in lines


def test_a_sweep_shows_what_it_tried_at_each_point(show):
    points = [
        SweptPoint(point=HOSTILE, fault="pause", tried=2, known=2),
        SweptPoint(point=HOSTILE, fault="crash", tried=1, known=2),
        SweptPoint(point="after release", fault="crash", tried=1, known=3, anomalies=("lost",)),
    ]
    counts = {"singles_tried": 4, "singles_known": 7, "pairs_tried": 0, "pairs_known": 0}
    page = show(scenario(sweep=SweepCoverage(**counts, all_singles_known=True, points=points)))
    expect(page.locator(".sweep td")).to_have_text(["✓ 2 of 2", "◐ 1 of 2", "", "✗ 1 of 3 lost"])
    expect(page.locator(".sweep th[scope=row]").first).to_have_text(SPELT_OUT)


def test_a_workers_jobs_stand_beside_the_faults(show):
    ran = run_workers(pops, JOB, JOB, CRASH, delay_s=1)[0]
    files = {"histories/a.jsonl": encode_history(ran.recording.history)}
    page = show(Outcome(broken("lost"), files))
    expect(page.locator(".job strong")).to_have_text(["client-crash", "job 1", "job 2"])
    expect(page.locator(".job.failed")).to_contain_text("still not done at")
    expect(page.locator(".job.passed")).to_contain_text("done by worker 0 at")
    expect(page.locator(".job.passed")).to_contain_text(", due by ")


def test_a_race_shows_who_overlapped_and_fits_a_phone(show):
    page = show(target(difference("GET", race=race("RPUSH k1 a"))), width=360)
    picture = page.locator(".worst .race")
    expect(picture).to_contain_text("It showed in 3 of 20 tries")
    answered, blocked = (bar.bounding_box() for bar in picture.locator("rect").all())
    assert blocked["x"] == pytest.approx(answered["x"] + answered["width"] / 2, abs=1)
    assert blocked["x"] + blocked["width"] > answered["x"] + answered["width"]
    assert picture.evaluate("it => it.scrollWidth === it.clientWidth")


def test_a_stack_shows_when_writes_failed_and_which_were_lost(show):
    stretches = ("kept", 0), ("lost", 2000), ("failed", 4000), ("kept", 9000)
    cut = cost("Cut", *stretches, writes_lost=100, unavailable_ms=2000, failover_ms=3000)
    down = cost("Down", ("unread", 0), ("failed", 9000), writes_lost=None, unavailable_ms=9000)
    page = show(scenario(stack=StackFigures(settings={}, faults=[cut, down, cost("Harmless")])))
    assert [row.locator(".badge").all_inner_texts() for row in page.locator(".cost").all()] == [
        ["✗ 100 of 400 writes lost", "⊘ no service for 2.0 s"],
        ["? its 400 writes could not be read back", "⊘ no service for 9.0 s or more"],
        ["✓ none of 400 writes lost", "✓ no write failed"],
    ]
    row = page.locator(".cost").first
    expect(row).to_contain_text("acknowledged from 0.0 s to 2.0 s. Writes failed from 2.0 s to 4.0")
    places = row.locator("rect.fault, rect.failed, rect.lost").evaluate_all(
        "all => all.map(it => [it.x, it.width].map(side => side.baseVal.valueInSpecifiedUnits))"
    )
    assert places == [[10, 40], [30, 20], [10, 20]]


def test_results_of_the_release_open_whole(show):
    outcomes = read_runs([STORED])
    assert any(outcome.result.findings for outcome in outcomes)
    page = show(*outcomes)
    for number, outcome in enumerate(outcomes, 1):
        for at in range(len(outcome.result.findings)):
            expect(page.locator(f"#result-{number}-{at + 1}")).to_be_attached()
