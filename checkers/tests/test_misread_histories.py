"""A history that we might misread gets the right verdict, or none."""

import json
import re
from random import Random

import pytest

from checkers.tests.notation import anomalies, history, judged, verdict, witness
from redquake_checkers.checking import check
from redquake_checkers.linearizability.custom import Model
from redquake_core.errors import UsageError
from redquake_core.history import Event, encode_history

STALE = history("0 does write 1\n1 does write 2\n2 does read 1")
UNIX_MS = 1_767_225_600_000


def as_edn(event):
    return re.sub(r'"(\w+)":', r":\1", json.dumps(event)).replace("null", "nil") + "\n"


@pytest.fixture
def check_text(tmp_path):
    def run(text, model="cas-register", **options):
        (tmp_path / "history").write_text(text)
        return check(tmp_path / "history", model, **options)

    return run


@pytest.fixture(params=["list", "json lines", "json", "edn"])
def check_events(request, check_text):
    def run(events, model="cas-register", **options):
        if request.param == "list":
            return check(events, model, **options)
        lines = {"json lines": lambda event: json.dumps(event) + "\n", "edn": as_edn}
        line = lines.get(request.param)
        text = "".join(map(line, events)) if line else json.dumps(events)
        return check_text(text, model, **options)

    return run


def renamed(event, name):
    return {name if field == "value" else field: item for field, item in event.items()}


def register(state, call):
    return [call.input] if call.f == "write" else [state] * (state == call.output)


@pytest.mark.parametrize("model", ["cas-register", Model(None, register)])
@pytest.mark.parametrize("name", ["val", "Value", "thing"])
def test_values_under_another_name_are_refused(check_events, name, model):
    with pytest.raises(UsageError, match=f'the field "{name}" is not read'):
        check_events([renamed(event, name) for event in STALE], model)


@pytest.mark.parametrize(
    ("events", "message"),
    [
        ([*STALE[:5], renamed(STALE[5], "seen")], '"seen" is not read'),
        ([*STALE[:5], STALE[5] | {"value": None, "result": 1}], '"result" is not read'),
        ([event | {"k": event["process"]} for event in STALE], '"k" is not read; name it key'),
        ([{n: e[n] for n in ("process", "type", "f")} for e in STALE], "no entry has a value"),
        ([e | {"process": None, "client": 1} for e in STALE], '"client" is not read'),
        ([STALE[0] | {"key": "a"}, STALE[1] | {"key": "b"}], 'the key is "b", but was "a"'),
    ],
)
def test_a_field_that_matters_is_never_dropped(check_events, events, message):
    with pytest.raises(UsageError, match=message):
        check_events(events)


def test_extra_fields_and_omitted_nils_are_harmless(check_events):
    events = [{n: item for n, item in e.items() if item is not None} for e in STALE]
    assert check_events([e | {"node": "n1", "try": 2} for e in events]).verdict == "invalid"
    locking = [renamed(event, "val") for event in history("0 does acquire\n0 does release")]
    assert check_events(locking, "mutex").verdict == "valid"


def test_an_omitted_nil_is_read_if_other_reads_have_the_same_fields_and_a_value(check_events):
    def written(text):
        events = [event | {"latency": 3} for event in history(text)]
        return [{n: item for n, item in e.items() if item is not None} for e in events]

    start = "0 does read nil\n0 does write 1\n"
    assert check_events(written(start + "1 does read 1")).verdict == "valid"
    assert check_events(written(start + "1 does read 1\n1 does read nil")).verdict == "invalid"
    with pytest.raises(UsageError, match='"latency" is not read'):
        check_events(written(start + "1 does read nil"))


def log(
    prefix, lines=("0 :invoke :write 1", "0 :ok :write 1", "0 :invoke :read nil", "0 :ok :read 1")
):
    return "".join(f"{prefix}{line.replace(' ', chr(9))}\n" for line in lines)


OLD = "INFO  jepsen.util - "


@pytest.mark.parametrize(
    "pattern",
    [
        "2024-01-01 10:00:01,001{GMT}\tINFO\t[jepsen worker 0] %s: ",
        "INFO [2024-01-01 10:00:01,001] jepsen worker 0 - %s ",
        "\x1b[32mINFO\x1b[0m  %s - \x1b[1m",
        "2017-03-30 15:28:17,427 INFO  %s - ",
    ],
)
def test_each_of_jepsens_log_patterns(check_text, pattern):
    core = pattern % "jepsen.core"
    start = f'{core}Running test:\n{{:name "etcd",\n :concurrency 5}}\n{core}5 nodes are up\n'
    end = f"{core}{{:valid? true,\n :op {{:process 0 :type :ok :f :read}}}}\n\nAll is well"
    judgement = check_text(start + log(pattern % "jepsen.print") + end)
    assert (judgement.verdict, judgement.operations) == ("valid", 2)


def test_operations_of_any_logger_are_read(check_text):
    lines = log(OLD).splitlines(keepends=True)
    lines[2:2] = log("INFO  jepsen.core - ", ["1 :invoke :write 2", "1 :ok :write 2"])
    assert check_text("".join(lines)).verdict == "invalid"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (log(OLD).rstrip(), "line 4: .*may be cut off"),
        (log(OLD) + "INFO  jepsen.core - 1\t:invoke\t:write\n", "line 5: not EDN"),
        (log(OLD) + "INFO  my.test - Done\n1\t:ok\t:read\n", "line 6: not EDN"),
        (log(OLD) + "INFO  my.test - Done\nINFO  jeps", "line 6: not EDN"),
        (log(OLD) + "INFO  my.test - Done\n" + as_edn(STALE[0]), "line 6: not EDN"),
        (log(OLD) + "INFO  my.test - Done\nn1|1\t:ok\t:read\t1\n", "line 6: not EDN"),
        (log(OLD).replace("nil\n", "[1]"), "line 3: two operations are on one line"),
    ],
)
def test_a_damaged_log_is_refused(check_text, text, message):
    with pytest.raises(UsageError, match=message):
        check_text(text)


@pytest.mark.parametrize("end", ["0 :invoke :read nil\n0 :ok :read [1]", "0 :invoke :write 3"])
def test_a_log_needs_no_last_newline_where_no_cut_could_matter(check_text, end):
    assert check_text(log(OLD) + end).operations == 3


def stamped(text, stamps, field="time"):
    return [event | {field: at} for event, at in zip(history(text), stamps, strict=True)]


JOINED = "0 does write 1\n0 does read 1\n1 does write 2"
JOINED_TIMES = [100, 110, 500, 510, 300, 310]
DATES = [f"2024-01-01T10:00:00.{time}Z" for time in JOINED_TIMES]


@pytest.mark.parametrize(
    "events",
    [
        stamped(JOINED, JOINED_TIMES),
        stamped("0 does write 1\n0 does write 2\n1 does read 1", JOINED_TIMES),
        stamped(JOINED.replace("1 does", "0 does"), JOINED_TIMES),
        stamped(JOINED, [time / 1000 for time in JOINED_TIMES], "timestamp"),
        stamped(JOINED, DATES),
        stamped(JOINED, [0, 1, 4, 5, 2, 3], "index"),
        stamped(JOINED, [0, 1, 2, 3, 0, 1], "index"),
        stamped("0 does write 1\n1 does read nil", [100, 400, 200, 450]),
    ],
)
def test_joined_logs_are_refused(check_events, events):
    with pytest.raises(UsageError, match=r"runs backwards here.*joined end to end"):
        check_events(events)


def test_joined_jepsen_logs_are_refused(check_text):
    lines = log("").splitlines()
    times = zip([500, 510, 300, 310], lines, strict=True)
    with pytest.raises(UsageError, match="line 3: the time runs backwards"):
        check_text("".join(f"2024-01-01 10:00:00,{at} {OLD}{line}\n" for at, line in times))


def test_joined_logs_are_judged_once_sorted_by_time():
    events = stamped(JOINED, [0, 1, 2, 3, 0, 1], "index")
    events = [event | {"time": at} for event, at in zip(events, JOINED_TIMES, strict=True)]
    assert check(sorted(events, key=lambda e: e["time"]), "cas-register").verdict == "invalid"


def test_a_nemesis_alone_with_repeated_indexes_is_unknown(check_events):
    events = [{"index": 0, "process": "nemesis", "type": "info", "f": "kill", "value": None}] * 2
    assert check_events(events).verdict == "unknown"


def test_jitter_changes_nothing(check_events):
    times = [1000, 2000, 1990, 3000, 2950, 4000]
    assert check_events(stamped(JOINED, times)).verdict == "valid"
    assert check_events([e | {"time": t} for e, t in zip(STALE, times, strict=True)]).findings
    stamped_early = "0 does write 1\n0 invoke write 2\n0 info write 2\n5 does read 1"
    assert check_events(stamped(stamped_early, [0, 10, 500, 510, 20, 520])).verdict == "valid"


def delayed(delay_ms, times):
    text = f"0 does send {{:id 1 :delay_ms {delay_ms}}}\n1 invoke receive\n1 ok receive 1"
    return stamped(text, times)


@pytest.mark.parametrize(("unit", "per_ms"), [("s", 0.001), ("ms", 1), ("us", 1000)])
@pytest.mark.parametrize("start_ms", [0, UNIX_MS])
def test_a_unit_is_never_assumed(check_events, unit, per_ms, start_ms):
    def at(*times_ms):
        return [(start_ms + time) * per_ms for time in times_ms]

    delay = {"model": "delay", "promise": "at-least-once", "bound_ms": 100}
    rate = {"model": "rate", "burst": 1, "rate": 1}
    requests = "0 does request 1\n0 does request 1"
    for events, options, expected in [
        (delayed(0, at(0, 1, 2, 60_000)), delay, ["late"]),
        (delayed(500, at(0, 1, 2, 510)), delay, []),
        (stamped(requests, at(0, 1, 60_000, 60_001)), rate, []),
        (stamped(requests, at(0, 1, 600, 601)), rate, ["over-limit"]),
    ]:
        with pytest.raises(UsageError, match="--time-unit"):
            check_events(events, **options)
        assert anomalies(check_events(events, **options, time_unit=unit)) == expected


def test_a_coarse_clock_raises_no_false_alarm():
    events = delayed(500, [7, 7, 7, 7])
    options = {"promise": "at-least-once", "bound_ms": 100}
    assert check(events, "delay", **options, time_unit="s").verdict == "valid"


def test_our_own_histories_and_plain_nanoseconds_need_no_unit(check_text):
    rows = enumerate(["invoke", "ok"] * 2)
    events = [Event(index, 5 + index, 0, kind, "request", None) for index, kind in rows]
    unix = stamped("0 does request\n0 does request", [UNIX_MS * 10**6 + n for n in range(4)])
    for judgement in (
        check(events, "rate", burst=1, rate=1),
        check(unix, "rate", burst=1, rate=1),
        check_text(encode_history(events).decode(), "rate", burst=1, rate=1),
    ):
        assert anomalies(judgement) == ["over-limit"]


def stack(items, call):
    if call.f == "push":
        return [[*items, call.input]]
    return [items[:-1]] if call.crashed or items[-1:] == [call.output] else []


@pytest.mark.parametrize(
    ("model", "text"),
    [
        ("cas-register", "0 does write 1\n1 does write 2\n1 invoke read\n1 fail read"),
        ("cas-register", "0 does write [:a 1]\n0 does write [:b 1]"),
        ("kv", '0 does put "a"\n0 does append "b"\n0 invoke get'),
        ("queue", "0 does enqueue 1"),
        ("priority-queue", "0 does enqueue 1"),
        ("multi-register", "0 does txn [[w x 1]]"),
        ("counter", "0 does add 1"),
        ("bank", "0 does read {0 5}"),
        (Model(None, register), "0 does write 1\n0 does write 2"),
        (Model([], stack), "0 does push 1\n0 invoke push 2\n0 ok push :done\n1 invoke pop"),
    ],
)
def test_a_history_that_observed_nothing_is_unknown(model, text):
    assert verdict(model, text) == "unknown"


@pytest.mark.parametrize(
    ("model", "text"),
    [
        ("cas-register", "0 does write 1\n0 does cas [1 2]"),
        (Model(None, register), "0 does read nil"),
        (Model([], stack), "0 does push 1\n0 invoke pop\n0 ok pop 1"),
        (Model("release", lambda last, call: [call.f] * (call.f != last)), "0 does acquire"),
    ],
)
def test_a_success_that_could_have_been_illegal_is_an_observation(model, text):
    assert verdict(model, text) == "valid"


def test_a_counter_does_not_go_back():
    judgement = judged("counter", "0 invoke add 1\n1 does read 1\n1 does read 0\n0 ok add 1")
    assert (anomalies(judgement), witness(judgement)) == (["read-too-low"], ["read 1", "read 0"])
    assert verdict("counter", "0 invoke add -1\n1 does read -1\n2 does read 0") == "invalid"
    assert (
        verdict("counter", "0 invoke add 1\n3 invoke add -1\n1 does read 1\n1 does read 0")
        == "valid"
    )
    assert (
        verdict("counter", "0 invoke add 1\n2 invoke read\n1 does read 1\n2 ok read 0") == "valid"
    )


def test_a_true_counter_is_never_blamed():
    for seed in range(200):
        random, total, lines, running = Random(seed), 0, [], {}
        for process in random.choices(range(4), k=40):
            match running.pop(process, None):
                case None:
                    add = random.choice([None, None, 1, 2, -1])
                    lines.append(f"{process} invoke {f'add {add}' if add else 'read'}")
                    running[process] = [add]
                case [add]:
                    total += add or 0
                    running[process] = f"add {add}" if add else f"read {total}"
                case result:
                    lines.append(f"{process} ok {result}")
        assert verdict("counter", "\n".join(lines)) != "invalid"


def test_a_bank_may_allow_negative_balances():
    reads = "0 does read {0 10, 1 0}\n0 does read {0 -1, 1 11}\n"
    assert verdict("bank", reads, negative_balances=True) == "valid"
    wrong = judged("bank", reads + "0 does read {0 -1, 1 12}", negative_balances=True)
    assert anomalies(wrong) == ["wrong-total"]
