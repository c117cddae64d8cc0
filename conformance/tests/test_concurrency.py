import math
import sys
import threading
from contextlib import closing
from itertools import permutations
from pathlib import Path
from random import Random

import pytest

from redquake_conformance.checks.concurrency import Concurrency
from redquake_conformance.checks.schedule import parse_only
from redquake_conformance.conform import Plan, conform
from redquake_conformance.execute.bursts import Call, History
from redquake_conformance.generate.command_set import GROUPS
from redquake_conformance.oracle.difference import NotJudged
from redquake_conformance.oracle.engine import orders
from redquake_conformance.oracle.engine.model import Model
from redquake_conformance.replay import replay
from redquake_conformance.replies import as_sent
from redquake_conformance.setup.opening import TargetSpec, open_target
from redquake_conformance.setup.placement import Placement, placement_of
from redquake_conformance.story.barrier import can_use_barrier
from redquake_conformance.story.rounds import Round, operation_of
from redquake_conformance.story.steps import Step
from redquake_conformance.target.target import Target
from redquake_conformance.triage.known import add_known, read_known
from redquake_conformance.triage.race_blame import Failure
from redquake_conformance.triage.races import NotARace, Races
from redquake_conformance.triage.reproducer import Reproducer
from redquake_core.conformance import ConformanceStory
from redquake_core.errors import UsageError
from redquake_reference.wire import OK, Error, Status
from redquake_worlds.external.address import parse_address
from testkit.planted import blind_tracker_bugs_3
from testkit.planted.relay import relay
from testkit.processes import free_ports

RELAY = Path(__file__).parents[2] / "testkit" / "planted" / "race_bugs.py"
OFFLINE = Target(parse_address("redis://127.0.0.1:1"), disposable=False)
QUEUED = Status(b"QUEUED")


def words(text):
    return tuple(text.encode().split())


def call(client, text, *replies, sent=0, replied=10):
    steps = operation_of(client, *map(words, text.split(";")))
    commands = [step.command for step in steps]
    return Call(steps, commands, list(replies), sent, replied if replies else math.inf)


def has_order(*calls, setup=()):
    history = History(b"p:", 10**12, 10**12 + 1, list(setup), list(calls))
    return orders.misfit_in(history, OFFLINE) is None


def round_of(*racing, setup=()):
    burst = (operation_of(number, words(text)) for number, text in enumerate(racing, 1))
    return Round(tuple(Step(0, words(text)) for text in setup), tuple(burst))


@pytest.fixture
def racy(start, start_redis):
    backend = str(start_redis())

    def spec(*bugs):
        port = start(sys.executable, RELAY, *bugs, "--port", "{port}", "--backend", backend)
        return TargetSpec(f"redis://127.0.0.1:{port}")

    return spec


def search(spec, runs, groups=GROUPS, **plan):
    plan = Plan(1, math.inf, runs, groups, checks=["concurrency"], **plan)
    return conform(spec, plan).result


def test_a_lost_update_has_no_order():
    assert has_order(call(1, "INCR k", 2), call(2, "INCR k", 1))
    assert not has_order(call(1, "INCR k", 1), call(2, "INCR k", 1))


def test_an_order_keeps_to_real_time():
    assert has_order(call(1, "SET k a", OK), call(2, "GET k", None, sent=9, replied=12))
    assert not has_order(call(1, "SET k a", OK), call(2, "GET k", None, sent=11, replied=12))


def test_a_read_that_is_tried_too_early_does_not_settle_inexact_scores():
    setup = [call(0, "ZADD k2 10 a", 1), call(0, "ZADD k1 -inf a", 1)]
    inexact = call(1, "ZINTERSTORE k1 2 k1 k2 WEIGHTS 0 3", 1, replied=5)
    doubles = call(2, "ZINTERSTORE k1 1 k1 WEIGHTS 2", 1, replied=6)
    with pytest.raises(NotJudged):
        has_order(
            inexact, doubles, call(3, "ZRANGE k1 0 -1 WITHSCORES", [b"a", b"60"]), setup=setup
        )


def test_a_transaction_has_no_middle():
    both = call(1, "MULTI;INCR k;INCR k;EXEC", OK, QUEUED, QUEUED, [1, 2])
    assert has_order(both, call(2, "GET k", b"2"))
    assert not has_order(both, call(2, "GET k", b"1"))


def test_only_one_of_two_watchers_commits():
    watches = [call(client, "WATCH k", OK) for client in (1, 2)]
    first, second = (call(client, "MULTI;SET k a;EXEC", OK, QUEUED, [OK]) for client in (1, 2))
    assert has_order(first, call(2, "MULTI;SET k a;EXEC", OK, QUEUED, None), setup=watches)
    assert not has_order(first, second, setup=watches)


def test_one_push_wakes_one_client_and_must_wake_it():
    push, woken = call(1, "RPUSH k a", 1), call(2, "BLPOP k 10", [b"k", b"a"])
    assert has_order(push, woken, call(3, "BLPOP k 10"))
    assert not has_order(push, woken, call(3, "BLPOP k 10", [b"k", b"a"]))
    assert not has_order(push, call(3, "BLPOP k 10"))


def test_a_random_choice_is_followed():
    setup = [call(0, "SADD k a b", 2)]
    assert has_order(call(1, "SPOP k", b"b"), call(2, "SPOP k", b"a"), setup=setup)
    assert not has_order(call(1, "SPOP k", b"b"), call(2, "SPOP k", b"b"), setup=setup)


@pytest.mark.parametrize(
    "calls",
    [
        [call(1, "SET k a PX 1", OK), call(2, "GET k", None, sent=11, replied=12)],
        [call(1, "INCR k", Error("MOVED 1 127.0.0.1:2")), call(2, "INCR k", 1)],
        [call(1, "INCR k", Error("BUSY a script runs")), call(2, "INCR k", 1)],
    ],
)
def test_expiry_and_excuses_are_not_judged(calls):
    with pytest.raises(NotJudged):
        has_order(*calls)


def test_a_round_past_the_budget_is_not_judged(monkeypatch):
    monkeypatch.setattr(orders, "MAX_TRIED_OPERATIONS", 5)
    with pytest.raises(NotJudged):
        has_order(*(call(n, f"SET k {n}", OK) for n in range(1, 5)), call(5, "GET k", b"x"))


def test_the_search_agrees_with_trying_every_order():
    random, verdicts = Random(1), set()
    menu = ("INCR k", "GET k", "DEL k", "APPEND k 1", "GETSET k 5", "STRLEN k")

    def replies_in(order):
        model = Model(0, OFFLINE.profile)
        return {c: as_sent(model.predict(0, c.commands[0], 0).reply, 2) for c in order}

    for _ in range(40):
        times = [random.randrange(12) for _ in range(4)]
        calls = [
            call(n, random.choice(menu), None, sent=at, replied=at + 7)
            for n, at in enumerate(times)
        ]
        replies = replies_in(random.sample(calls, 4))
        for each in calls:
            each.replies = [replies[each]]
        is_possible = any(
            all(a.sent_ns <= b.replied_ns for at, a in enumerate(order) for b in order[at:])
            and replies_in(order) == replies
            for order in permutations(calls)
        )
        assert has_order(*calls) == is_possible
        verdicts.add(is_possible)
    assert verdicts == {True, False}


def test_real_redis_has_no_race_and_keeps_no_key(start_redis):
    spec = TargetSpec(f"redis://127.0.0.1:{start_redis()}")
    result = search(spec, 10)
    assert (result.verdict, result.findings) == ("valid", [])
    assert result.concurrent_operations > 100
    with open_target(spec) as target:
        assert target.ask(b"DBSIZE") == 0


@pytest.mark.slow
def test_a_race_is_shrunk_replayed_and_known_by_its_story(racy, tmp_path, monkeypatch):
    monkeypatch.setattr("redquake_conformance.triage.races.MOST_TRIES", 40)
    monkeypatch.setattr("redquake_conformance.triage.races.SHRINK_SECONDS", math.inf)
    spec, mended = racy("HSETNX:twice"), racy()
    (finding,) = search(spec, 500, ["hash"], stop_at_first=True).findings
    assert finding.cause == "HSETNX: is not atomic"
    assert [step.command[0] for step in finding.steps if step.pipelined] == ["HSETNX"] * 2
    assert 3 <= finding.race.shown <= finding.race.tries

    story = ConformanceStory(title="", seed=1, steps=finding.steps, check=finding.check)
    assert [each.cause for each in replay(story, spec).result.findings] == [finding.cause]

    add_known(path := tmp_path / "known.toml", [finding])
    result = search(spec, 1, ["hash"], known=read_known(path))
    assert (result.findings, result.fixed) == ([], [])
    assert finding.cause in [each.cause for each in result.known]
    assert search(mended, 1, ["hash"], known=read_known(path)).fixed == [finding.cause]


def test_a_difference_in_sequence_is_no_race(racy):
    with (
        open_target(racy("STRLEN:wrong")) as target,
        closing(Races(Reproducer(target), Placement())) as races,
    ):
        round_ = round_of("APPEND k1 a", "STRLEN k1")
        failure = races.run(round_, 5, attempt=0)
        with pytest.raises(NotARace):
            races.examine(round_, failure)


def test_the_barrier_makes_commands_overlap_on_a_server_with_one_thread(start):
    program = (sys.executable, blind_tracker_bugs_3.__file__, "hsetnx-checks-then-sets")
    spec = TargetSpec(f"redis://127.0.0.1:{start(*program, '--port', '{port}')}")
    round_ = round_of("HSETNX k1 f a", "HSETNX k1 f b")
    with open_target(spec) as target:
        with closing(Races(Reproducer(target), placement_of(target))) as races:
            outcomes = [races.run(round_, 5, attempt=0) for _ in range(20)]
        assert sum(isinstance(each, Failure) for each in outcomes) >= 15
        assert target.ask(b"DBSIZE") == 0


def test_a_barrier_that_fails_is_not_used_and_is_no_race(start_redis, monkeypatch):
    def pushes_one(words):
        return words[:3] if words[0] == b"RPUSH" else words

    monkeypatch.setattr("redquake_conformance.setup.placement._BARRIER_S", 0.1)
    with relay(start_redis(), pushes_one) as url, open_target(TargetSpec(url)) as target:
        assert not placement_of(target).has_barrier
        races = Races(Reproducer(target), Placement(has_barrier=True))
        with closing(races):
            outcome = races.run(round_of("INCR k1", "INCR k1"), 0.5, attempt=0)
    assert isinstance(outcome, History) and not outcome.barrier


def test_a_blpop_that_fails_is_no_barrier(start_redis):
    with (
        relay(start_redis(), lambda words: words[:1] if words[0] == b"BLPOP" else words) as url,
        open_target(TargetSpec(url)) as target,
    ):
        assert not placement_of(target).has_barrier


def test_a_command_that_is_wrong_only_behind_a_wait_is_no_race(start_redis):
    last = threading.local()

    def wrong_after_blpop(words):
        was_waiting, last.name = getattr(last, "name", None) == b"BLPOP", words[0]
        return [b"ECHO", b"wrong"] if was_waiting and words[0] == b"GET" else words

    with relay(start_redis(), wrong_after_blpop) as url, open_target(TargetSpec(url)) as target:
        round_ = round_of("INCR k1", "GET k1")
        with closing(Races(Reproducer(target), placement_of(target))) as races:
            failure = races.run(round_, 5, attempt=0)
            with pytest.raises(NotARace):
                races.examine(round_, failure)


@pytest.mark.parametrize(
    ("rival", "can"), [("GET k1", True), ("DBSIZE", False), ("FLUSHALL", False), ("DEL k0", False)]
)
def test_no_command_of_a_round_can_meet_the_barriers_list(rival, can):
    assert can_use_barrier(round_of("INCR k1", rival)) is can


def test_a_proxy_is_held_only_to_what_one_shard_promises(
    start, start_redis, need, tmp_path, free_port
):
    servers = "".join(f"   - 127.0.0.1:{start_redis()}:1\n" for _ in range(2))
    (config := tmp_path / "proxy.yml").write_text(
        f"pool:\n  listen: 127.0.0.1:{free_port}\n  redis: true\n  hash: md5\n  servers:\n"
        + servers
    )
    stats = ("-a", "127.0.0.1", "-s", str(free_ports(1)[0]))
    start(need("nutcracker"), "-c", config, *stats, port=free_port)
    with open_target(TargetSpec(f"redis://127.0.0.1:{free_port}")) as target:
        placement = placement_of(target)
    assert placement.promises(round_of("INCR k1", "DEL k1"))
    assert not placement.promises(round_of("MSET k1 a k2 a", "GET k2"))
    assert not placement.promises(round_of("SET k1 a", "SET k2 a"))


def test_a_story_that_is_no_round_is_refused():
    with pytest.raises(UsageError, match="pipelined steps"):
        Concurrency.replay([Step(0, words("GET k1"))], {}, Reproducer(OFFLINE))


def test_only_takes_groups_and_checks():
    assert parse_only("concurrency") == (GROUPS, ["concurrency"])
    assert parse_only("List, concurrency") == (["list"], ["concurrency"])
    assert parse_only("list") == (["list"], None)
