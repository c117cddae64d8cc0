"""Each cause comes once, blames the right command, and replays as itself."""

import math
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from conformance.tests.faulty_proxy import faulty_proxy
from conformance.tests.stories import story
from redquake_conformance.generate.command_set import GROUPS
from redquake_conformance.oracle.compare import WRONG_VALUE
from redquake_conformance.oracle.difference import Difference
from redquake_conformance.oracle.lockstep.run import ReadBack
from redquake_conformance.replay import replay
from redquake_conformance.setup.opening import TargetSpec, open_target
from redquake_conformance.setup.probing import INLINE
from redquake_conformance.story.steps import Step, to_records
from redquake_conformance.triage import triage as triage_module
from redquake_conformance.triage.acceptance import Acceptance
from redquake_conformance.triage.causes import Case, Casebook, Cause
from redquake_conformance.triage.findings import finding_of
from redquake_conformance.triage.known import add_known, read_known
from redquake_conformance.triage.reproducer import Reproducer, Trial
from redquake_conformance.triage.triage import Triage
from redquake_core.budget import Budget
from redquake_core.conformance import ConformanceStory


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def proxy(start_redis, stack):
    def spec_of(*faults):
        url = stack.enter_context(faulty_proxy(start_redis(), *faults))
        return TargetSpec(url, disposable=True)

    return spec_of


@pytest.fixture
def serve(start, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    command = (sys.executable, "-m", "conformance.tests.similar_bugs")
    return lambda *bugs: TargetSpec(
        f"redis://127.0.0.1:{start(*command, *bugs, '--port', '{port}')}"
    )


@pytest.fixture
def triage_on(stack):
    def triage_of(spec, seconds=math.inf):
        reproducer = Reproducer(stack.enter_context(open_target(spec)))
        return Triage(reproducer, Budget(seconds), math.inf, GROUPS)

    return triage_of


def meet(triage, text, **manner):
    """As a search does, with no reads in between."""
    reproducer, steps = triage.reproducer, [step._replace(**manner) for step in story(text)]
    candidates = reproducer._run_once(steps, Trial(ReadBack.NONE, reproducer.hasty))
    assert candidates
    for candidate in candidates:
        triage.consider(candidate)


def findings_of(triage):
    return [finding_of(case, triage.reproducer.target, 0, {}) for case in triage.casebook.cases]


def replayed(finding, spec):
    saved = ConformanceStory(title=finding.title, seed=0, steps=finding.steps)
    return [each.title for each in replay(saved, spec).result.findings]


def test_refusing_inline_commands_is_one_finding_that_says_so(proxy, triage_on):
    triage = triage_on(spec := proxy("no-inline"))
    for text in ("SET k1 a", "LLEN k1", "PING; ZADD k1 1 a", "HGET k1 a"):
        meet(triage, text, inline=True)
    (finding,) = findings_of(triage)
    assert finding.cause == "*: goes wrong when it is sent as an inline command"
    assert replayed(finding, spec) == [finding.title]
    assert not triage.reproducer.target.can_send(INLINE)


def test_a_bug_that_needs_no_inline_command_is_not_put_down_to_one(serve, triage_on):
    triage = triage_on(serve("STRLEN:one-more"))
    meet(triage, "SET k1 a; STRLEN k1", inline=True, split_at=3)
    assert [each.cause for each in findings_of(triage)] == ["STRLEN: gives a wrong reply"]


@pytest.mark.parametrize(
    ("fault", "title"),
    [
        ("loses-backend", "GEOPOS breaks the connection for the next command"),
        ("closes-after", "GEOPOS breaks the connection for the next command"),
        ("fails-and-loses-backend", "GEOPOS fails where it should not"),
    ],
)
def test_the_next_command_of_a_pipeline_is_not_blamed(proxy, triage_on, fault, title):
    triage = triage_on(spec := proxy(fault))
    for victim in ("SADD k2 a", "LLEN k3"):
        meet(triage, f"GEOADD k1 1 1 a; GEOPOS k1 b; {victim}", pipelined=True)
    findings = findings_of(triage)
    assert [each.title for each in findings] == replayed(findings[0], spec) == [title]


def test_a_lesser_fault_does_not_hide_a_worse_one(serve, triage_on):
    triage = triage_on(spec := serve("MSETNX:key-by-key"))
    meet(triage, "MSETNX k1 a k1 b")
    meet(triage, "SET k1 a; MSETNX k1 b k2 c; GET k2", pipelined=True)
    findings = findings_of(triage)
    assert [[each.title] for each in findings] == [replayed(each, spec) for each in findings]
    assert [each.title for each in findings] == [
        "MSETNX leaves the wrong value",
        "MSETNX changes the data although it answers 0",
    ]


def test_a_story_keeps_the_subscription_that_outlived_its_connection(proxy, triage_on):
    triage = triage_on(proxy("keeps-subscriptions"))
    triage.reproducer.run(story("SUBSCRIBE ch2"), Trial(ReadBack.NONE, triage.reproducer.hasty))
    meet(triage, "SET k1 a; PUBSUB CHANNELS")
    (finding,) = findings_of(triage)
    assert [step.command[0] for step in finding.steps] == ["SUBSCRIBE", "PUBSUB"]
    assert replayed(finding, proxy("keeps-subscriptions")) == [finding.title]


def test_wrong_state_is_put_down_to_its_write_though_the_search_no_longer_reads_it(
    serve, triage_on
):
    triage = triage_on(spec := serve("XCLAIM:ignores-retrycount"))
    triage.reproducer.target.unreadable_aspects.add("consumer groups")
    meet(
        triage,
        "XADD k1 1 a a; XGROUP CREATE k1 g 0; XCLAIM k1 g c 0 1 FORCE RETRYCOUNT 7; "
        "XPENDING k1 g - + 9",
    )
    (finding,) = findings_of(triage)
    assert finding.title.startswith("XCLAIM with")
    assert replayed(finding, spec) == [finding.title]


def test_a_report_that_lacks_a_field_is_no_fault_of_a_write(proxy, triage_on):
    triage = triage_on(proxy("short-xinfo"))
    meet(triage, "XADD k1 1 a a")
    assert [each.title for each in findings_of(triage)] == ["XINFO STREAM gives a wrong reply"]


def test_a_story_is_shrunk_though_its_command_is_left_out_by_then(proxy, triage_on):
    triage = triage_on(proxy("fails-and-loses-backend"), seconds=0)
    meet(triage, "SET k2 a; GEOPOS k1 a")
    triage.reproducer.target.left_out["GEOPOS"] = "they crashed or hung too often"
    triage.finish()
    assert [each.title for each in findings_of(triage)] == ["GEOPOS fails where it should not"]
    assert not triage.reproducer.target.can_send("GEOPOS")


def test_checking_arguments_at_queueing_is_one_finding_and_hides_no_refusal(proxy, triage_on):
    triage = triage_on(proxy("checks-when-queued"))
    for command in ("INCRBY", "DECRBY", "GETBIT", "EXPIRE", "LPOP", "APPEND"):
        meet(triage, f"MULTI; {command} k1 a")
    assert {each.cause for each in findings_of(triage)} == {
        "*: fails when it is queued, and not at EXEC",
        "APPEND: fails where it should not",
    }


def test_a_replay_goes_past_another_bug_to_its_own(proxy):
    spec = proxy("hangs-up-after-errors", "fails-and-loses-backend")
    steps = to_records(story("SET k1 a; LLEN k1; PING; GEOPOS k2 a"))
    saved = ConformanceStory(title="GEOPOS fails where it should not", seed=0, steps=steps)
    assert [each.title for each in replay(saved, spec).result.findings] == [saved.title]


def test_what_no_replay_shows_is_a_doubt_and_no_finding(serve, triage_on, monkeypatch):
    monkeypatch.setattr(triage_module, "as_replayed", lambda found, reproducer: None)
    triage = triage_on(serve("STRLEN:one-more"))
    meet(triage, "SET k1 a; STRLEN k1")
    assert (findings_of(triage), "not in a replay" in triage.doubt) == ([], True)


def test_hanging_up_after_errors_is_known_in_every_command(proxy, triage_on, tmp_path):
    first = triage_on(spec := proxy("hangs-up-after-errors"))
    meet(first, "SET k1 a; XLEN k1")
    add_known(tmp_path / "known.toml", findings_of(first))
    second, acceptance = triage_on(spec), Acceptance(read_known(tmp_path / "known.toml"))
    acceptance.retry(second, {})
    meet(second, "SET k1 a; GEODIST k1 a b")
    assert acceptance.new_among(second.casebook.cases) == []


def test_a_slow_story_is_put_off_until_the_end(proxy, triage_on):
    triage = triage_on(proxy("hangs"), seconds=0.2)
    meet(triage, "SET k1 a; APPEND k1 b; STRLEN k1")
    assert (findings_of(triage), "not shrunk, in: STRLEN" in triage.notes[0]) == ([], True)
    triage.finish()
    (finding,) = findings_of(triage)
    assert (finding.severity, [step.command[0] for step in finding.steps]) == ("hang", ["STRLEN"])


@pytest.mark.parametrize(("is_shortest", "count"), [(True, 2), (False, 1)])
def test_a_long_story_stays_beside_a_short_one_only_if_it_needs_its_length(is_shortest, count):
    casebook = Casebook()
    for value, is_its_shortest in ((b"a" * 100, is_shortest), (b"a", True)):
        steps = [Step(0, (b"APPEND", b"k1", value))]
        found = Difference(WRONG_VALUE, steps[0].command, 1, 0, 0, steps=steps)
        casebook.add(Case(Cause.of(found), found, {"APPEND"}, is_shortest=is_its_shortest))
    assert len(casebook.cases) == count
