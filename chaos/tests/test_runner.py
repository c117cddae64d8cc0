import pytest
from msgspec.structs import replace

from chaos.tests.setups import LATE_DELETE, acquire, release, setup, story
from redquake_chaos.execute.schedule import schedule, with_gaps
from redquake_chaos.execute.validation import validate
from redquake_chaos.narrate.timeline import MAX_MOMENTS, tell
from redquake_chaos.replay import replay
from redquake_core.chaos import Settings
from redquake_core.errors import UsageError
from redquake_core.steps import (
    Burst,
    ClientCrash,
    ClockJump,
    Crash,
    Delay,
    DropReply,
    Operation,
    Partition,
    Pause,
    Reset,
    Trigger,
)

PLAIN = setup("lock-plain-delete")
IMPATIENT = Settings(timeout_ms=500)


def completions(*steps):
    history = PLAIN.record(story(*steps, settings=IMPATIENT)).history
    ends = [event for event in history if event.type != "invoke" and event.process != "nemesis"]
    return [(event.process, event.type, event.error) for event in ends[:-1]]  # less the final read


def test_a_story_ends_with_healing_and_a_final_read():
    history = PLAIN.record(story(acquire(0))).history
    assert [(event.process, event.type, event.f) for event in history] == [
        (0, "invoke", "acquire"),
        (0, "ok", "acquire"),
        ("nemesis", "info", "healed"),
        (3, "invoke", "acquire"),
        (3, "ok", "acquire"),
    ]


def test_an_operation_that_sent_nothing_failed():
    cut = Partition(host="client-0", duration_ms=900)
    assert completions(cut, acquire(0)) == [(0, "fail", "could not connect")]


def test_after_an_unknown_outcome_a_client_is_a_new_process_and_never_resends():
    assert completions(DropReply(host="client-0"), acquire(0), acquire(0)) == [
        (0, "info", "timed out"),
        (4, "fail", "held"),
    ]


def test_a_late_reply_is_never_taken_for_the_next_one():
    late = Delay(host="client-0", trigger=Trigger(when="after"), duration_ms=600)
    assert completions(late, acquire(0), acquire(0))[1] == (4, "fail", "held")


def test_a_crashed_client_records_nothing_more():
    crash = ClientCrash(host="client-0", trigger=Trigger(when="after"))
    assert completions(crash, acquire(0), release(0), acquire(0)) == [(0, "info", "crashed")]


def test_a_client_does_not_release_what_it_knows_it_has_lost():
    assert completions(release(0), acquire(0), release(0, gap_ms=2100)) == [(0, "ok", None)]


def test_a_burst_is_exactly_its_operations():
    steps = (Burst(seed=5, count=40, spacing_ms=100), acquire(1, gap_ms=700))
    opened = with_gaps(schedule(steps, 3, ("acquire", "release")))
    assert len(opened) == 41
    assert PLAIN.record(story(*opened)).history == PLAIN.record(story(*steps)).history


def test_a_saved_burst_keeps_its_meaning():
    opened = schedule([Burst(seed=1, count=3, spacing_ms=100)], 3, ("acquire", "release"))
    assert opened == [(0, acquire(0)), (170, acquire(2)), (221, acquire(1))]


def told(story, run=PLAIN):
    recording = run.record(replace(story, latency_us=0))
    findings = run.judge(recording).findings
    return tell(recording, run.scenario.workload, findings[0] if findings else None)


def test_a_story_is_told_in_the_order_it_happened():
    timeline = told(LATE_DELETE)
    assert [moment.sentence for moment in timeline.moments] == [
        "At 0 ms, client 0 takes the lock until 2 s (it sends SET).",
        "At 100 ms, client 0 starts to release the lock.",
        "At 100 ms, client 0 is paused for 2.5 s, just before it sends DEL.",
        "At 2 s, client 0's lease runs out.",
        "At 2.1 s, client 1 takes the lock until 4.1 s (it sends SET).",
        "At 2.6 s, client 0 wakes up.",
        "At 2.6 s, client 0 finishes its release (it sends DEL).",
        "At 3.1 s, client 2 takes the lock until 5.1 s (it sends SET).",
    ]
    holds = [(span.lane, span.first, span.last) for span in timeline.spans if span.kind == "hold"]
    assert holds == [("client-0", 0, 1), ("client-1", 4, None), ("client-2", 7, None)]


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (
            Pause(host="server", trigger=Trigger(), duration_ms=5),
            "paused for 5 ms, just as client 0's SET",
        ),
        (Partition(host="client-0", duration_ms=5), "client 0 is cut off from the others for 5 ms"),
        (Reset(host="client-0", trigger=Trigger()), "gives up its acquire: connection lost"),
        (
            Delay(host="server", trigger=Trigger(when="after"), duration_ms=5),
            "the reply to client 0's SET",
        ),
        (DropReply(host="client-0"), "client 0's SET runs, but its reply is lost"),
        (
            ClientCrash(host="client-0", trigger=Trigger(when="after")),
            "crashes, just after it sends SET",
        ),
    ],
)
def test_every_fault_has_words(fault, words):
    assert words in " ".join(each.sentence for each in told(story(fault, acquire(0))).moments)


def test_a_command_from_before_a_pause_is_not_told_as_sent_after_it():
    slow_then_paused = story(
        Delay(host="client-0", trigger=Trigger(when="after"), duration_ms=5),
        Pause(host="client-0", trigger=Trigger(command="SET", skip=1), duration_ms=2500),
        Operation(client=0, do="increment"),
        Operation(client=1, do="increment", gap_ms=2100),
    )
    last = told(slow_then_paused, setup("lock-paused-holder")).moments[-1]
    assert last.sentence.endswith("written 1 (it had sent GET; it now sends SET, then EVAL).")


@pytest.mark.parametrize(
    ("scenario", "do", "words", "label"),
    [
        ("txn-single", "txn read x and read y", "MULTI, LRANGE twice, then EXEC", "read"),
        ("txn-pipeline", "txn read x and append y", "LRANGE, then RPUSH", "read, append"),
        ("redlock", "acquire", "SET to all 5 servers", "acquired"),
    ],
)
def test_every_command_that_was_sent_is_told(scenario, do, words, label):
    first = told(story(Operation(client=0, do=do)), setup(scenario)).moments[0]
    assert first.sentence.endswith(f"(it sends {words}).")
    assert first.label == label


@pytest.mark.parametrize(
    ("faults", "notes"),
    [
        ([], []),
        (
            [Pause(host="client-1", trigger=Trigger(command="DELL"), duration_ms=5)],
            ["1 of the 2 pause faults never struck: a trigger did not come, or a host was gone."],
        ),
        (
            [Crash(host="server", duration_ms=5)],
            ["The story has a crash, which lock-plain-delete makes no claim to survive."],
        ),
    ],
)
def test_a_replay_says_where_an_edited_story_misleads(faults, notes):
    assert replay(PLAIN, story(*LATE_DELETE.steps, *faults)).result.notes == notes


def test_a_run_of_renewals_is_told_once():
    long_hold = story(acquire(0), release(0, gap_ms=60_000))
    taken, renewed, released, *_ = told(long_hold, setup("lock-reentrant")).moments
    assert (taken.label, renewed.label, released.label) == ("acquired", "renewed", "released")
    assert renewed.sentence.endswith("That is the last of 89 times in a row.")


def test_several_hosts_are_told_as_one_list():
    jump = ClockJump(host="primary", also=("server-2", "sentinel-1"), by_ms=5)
    assert told(story(jump), setup("lock-token-failover")).moments[1].sentence == (
        "At 0 ms, the clocks on the primary (server 1), server 2 and sentinel 1 "
        "jump forward by 5 ms."
    )


def test_a_long_story_is_told_from_shortly_before_its_end():
    timeline = told(story(Burst(seed=1, count=500, spacing_ms=50)))
    assert len(timeline.moments) == MAX_MOMENTS
    assert timeline.moments_left_out > 100
    assert all(span.first <= (span.last or MAX_MOMENTS) for span in timeline.spans)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([acquire(3)], "step 1: unknown client 3; choose from 0, 1, 2"),
        ([acquire(0), Operation(client=0, do="steal")], "step 2: unknown operation 'steal'"),
        ([Reset(host="primary")], "unknown host 'primary'"),
        ([ClientCrash(host="server")], "unknown client 'server'"),
        ([Partition(host="server", peers=("moon",), duration_ms=1)], "unknown host 'moon'"),
        ([acquire(0, gap_ms=3_000_000)] * 2, "step 2: a story may last at most 3600 s"),
        ([Burst(seed=0, count=150_000, spacing_ms=0)] * 2, "200,000 operations in all"),
    ],
)
def test_a_story_that_makes_no_sense_is_refused(steps, message):
    with pytest.raises(UsageError, match=message):
        validate(story(*steps), PLAIN)
