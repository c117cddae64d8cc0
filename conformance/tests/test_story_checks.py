"""Scans, disconnects, sizes and copies: planted bugs are found, shrunk, blamed and replayed."""

import math
import sys
import time
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import count

import pytest
import redis

from conformance.tests.stories import story
from redquake_conformance.checks import expiry
from redquake_conformance.checks.copies import Replica
from redquake_conformance.checks.disconnects import Disconnects
from redquake_conformance.checks.pipelines import Pipelines
from redquake_conformance.conform import Plan, conform
from redquake_conformance.oracle.difference import NotJudged
from redquake_conformance.oracle.lockstep.run import Patience
from redquake_conformance.oracle.snapshot import Snapshots, changes
from redquake_conformance.replay import replay
from redquake_conformance.setup.opening import TargetSpec, open_target
from redquake_conformance.story.bulk import expanded, step_of
from redquake_conformance.story.steps import to_records
from redquake_conformance.target.bundled import serve_command
from redquake_conformance.target.target import ask_at
from redquake_conformance.triage.known import add_known, read_known
from redquake_core.conformance import ConformanceStory
from redquake_core.errors import UsageError
from redquake_reference.wire import INCOMPLETE, ReplyParser, encode_reply
from redquake_worlds.external.address import Address
from testkit.planted import blind_tracker_bugs_4
from testkit.planted.relay import relay


@pytest.fixture(autouse=True)
def _quickly(monkeypatch, without_probing):
    for check in (Disconnects, Replica):
        monkeypatch.setattr(check, "patient", Patience(5.0, 0.1))


@pytest.fixture
def port(start_redis, tmp_path):
    options = ("--enable-debug-command", "yes", "--repl-diskless-sync-delay", "0")
    return start_redis("--dir", tmp_path, *options)


def url(port):
    return f"redis://127.0.0.1:{port}"


def search(spec, check, runs, groups, known=()):
    plan = Plan(1, math.inf, runs, groups.split(), known, stop_at_first=True, checks=[check])
    return conform(spec, plan).result


def story_of(finding):
    return ConformanceStory(
        title="", seed=1, steps=finding.steps, check=finding.check, settings=finding.settings
    )


def caught(spec, check, groups, port):
    """Its finding, which must replay as itself, and not without the relay."""
    (finding,) = search(spec, check, 300, groups).findings
    assert [each.cause for each in replay(story_of(finding), spec).result.findings] == [
        finding.cause
    ]
    if port is not None:
        assert replay(story_of(finding), replace(spec, url=url(port))).result.verdict == "valid"
    return finding


def script(text, *words):
    return [b"EVAL", text.encode(), b"1", *words]


@pytest.mark.parametrize(
    "check",
    ["scans", "waits", "expiry", "features", "pipelines", "disconnects", "lengths", "sizes"],
)
def test_redis_passes_and_is_left_as_it_was(port, check):
    address = Address.loopback(port)
    ask_at(address, b"SET", b"theirs", b"a")
    result = search(TargetSpec(url(port)), check, 6, "string generic list set transactions")
    assert result.verdict == "valid"
    assert ask_at(address, b"KEYS", b"*") == [b"theirs"]


@pytest.mark.parametrize(
    ("page", "title"),
    [
        ("{'0', {}}", "misses what was there throughout"),
        ("{ARGV[1], {}}", "never comes to its end"),
    ],
)
def test_a_scan_that_a_removal_upsets(port, page, title):
    upset = set()

    def change(words):
        if words[0] == b"SREM":
            upset.add(words[1])
        elif words[0] == b"SSCAN" and words[2] == b"0":
            upset.clear()
        elif words[0] == b"SSCAN" and words[1] in upset:
            return script(f"return {page}", *words[1:3])
        return words

    with relay(port, change) as planted:
        finding = caught(TargetSpec(planted), "scans", "set", port)
    assert finding.title.startswith("SSCAN") and finding.title.endswith(title)
    assert [step.command[0] for step in finding.steps] == ["SADD", "SSCAN", "SREM"]


def test_a_pop_that_has_waited_takes_from_the_wrong_end(port):
    filled = set()

    def change(words):
        if words[0].endswith(b"PUSH"):
            filled.update(words[1:2])
        return [b"BLPOP", *words[1:]] if words[0] == b"BRPOP" and not filled & {*words} else words

    with relay(port, change) as planted:
        finding = caught(TargetSpec(planted), "waits", "list", port)
    assert finding.commands == ["BRPOP"]
    assert [step.command[0] for step in finding.steps[:2]] == ["BRPOP", "RPUSH"]


def test_a_read_sees_an_expired_key(port):
    deadlines_s = {}

    def change(words):
        if words[0] == b"PEXPIRE" and words[2:] and words[2].isdigit():
            deadlines_s[words[1]] = time.monotonic() + int(words[2]) / 1000
        elif words[0] == b"SCARD" and deadlines_s.get(words[-1], math.inf) < time.monotonic():
            return script("return 4", words[1])
        return words

    with relay(port, change) as planted:
        finding = caught(TargetSpec(planted), "expiry", "set", port)
    assert finding.title == "SCARD gives a wrong reply"
    assert any(step.gap_ms for step in finding.steps)


def test_a_target_too_slow_for_any_deadline_does_not_pass(port, monkeypatch):
    def change(words):
        time.sleep(0.02 * (words[0] == b"PEXPIRE" and words[-1] == b"50"))
        return words

    monkeypatch.setattr(expiry, "_MOST_LIFETIME_MS", 50)
    with relay(port, change) as slow:
        result = search(TargetSpec(slow), "expiry", 1, "set")
    assert (result.verdict, result.findings) == ("unknown", [])
    assert any("could not be judged" in note for note in result.notes)


def test_a_key_that_expires_while_a_copy_is_read_has_not_outlived_its_deadline(port):
    def change(words):
        time.sleep(0.3 * (words[:2] == [b"GET", b"slow"] and is_slow))
        return words

    is_slow = False
    with (
        relay(port, change) as slow,
        open_target(TargetSpec(slow)) as target,
        closing(target.connect(b"", 5.0)) as connection,
    ):
        connection.call_all([(b"SET", b"slow", b"a"), (b"SET", b"brief", b"a", b"PX", b"150")])
        reader = Snapshots(target, connection, is_exact=False)
        (before,), is_slow = reader.of([b"brief"]), True
        _, after = reader.of([b"slow", b"brief"])
    assert not list(changes(before, after, 0))


def test_a_command_that_overtakes_a_wait_in_its_pipeline(port):
    sent_s = {}

    def change(words):
        if words[0] == b"BZPOPMIN":
            sent_s[words[1]] = time.monotonic()
        is_early = words[0] == b"ZCARD" and time.monotonic() < sent_s.get(words[1], 0) + 0.001
        return script("return 0", words[1]) if is_early else words

    with relay(port, change) as planted:
        finding = caught(TargetSpec(planted), "pipelines", "sorted-set", port)
    assert finding.title == "ZCARD gives another reply in a pipeline"


def test_a_pipeline_whose_pop_does_not_wait_is_not_judged(port):
    steps = story("1: RPUSH k1 a; 1: BLPOP k1 0; 1: LLEN k1; RPUSH k1 b")
    with open_target(TargetSpec(url(port))) as target, pytest.raises(NotJudged):
        Pipelines.run(target, steps, {}, Patience(5.0, 5.0))


def test_an_error_may_have_other_words_in_a_pipeline(port):
    numbers = count()

    def change(words):
        failing = script(f"return {{err='ERR backend {next(numbers)}'}}", words[-1])
        return failing if words[0] == b"INCR" else words

    with relay(port, change) as proxy, open_target(TargetSpec(proxy)) as target:
        assert Pipelines.run(target, story("1: INCR k1; 1: GET k1"), {}, Pipelines.patient) == []


def test_siblings_with_one_fault_are_one_finding_and_one_known_entry(port, tmp_path):
    def findings(faulty, tried, known=()):
        def change(words):
            return script("return -1", words[1]) if words[0] in faulty and words[1:] else words

        first = [to_records([step_of(f"{tried} k1")])]
        with relay(port, change) as planted:
            plan = Plan(1, math.inf, 1, ["generic"], known, first=first, checks=["scans"])
            return conform(TargetSpec(planted), plan).result.findings

    (finding,) = findings((b"TTL", b"EXPIRETIME"), "TTL")
    assert finding.title == "TTL (like EXPIRETIME) gives a wrong reply"
    add_known(path := tmp_path / "known.toml", [finding])
    assert not findings((b"TTL", b"EXPIRETIME"), "EXPIRETIME", read_known(path))
    (new,) = findings((b"TTL", b"EXPIRETIME", b"PEXPIRETIME"), "PEXPIRETIME", read_known(path))
    assert new.commands == ["PEXPIRETIME"]


def test_a_waiter_that_has_gone_takes_an_element(port):
    with relay(port, lingers_after=(b"BZPOPMIN",)) as planted:
        finding = caught(TargetSpec(planted), "disconnects", "sorted-set", port)
    assert finding.title == "BZPOPMIN has an effect after its client has gone"
    assert [step.command[0] for step in finding.steps] == ["BZPOPMIN", "QUIT", "ZADD", "ZRANGE"]


def test_a_known_story_is_run_with_its_settings_and_hides_no_other_of_its_kind(port, tmp_path):
    with relay(port, lingers_after=(b"BZPOPMIN", b"BZPOPMAX")) as planted:
        (first,) = search(TargetSpec(planted), "disconnects", 100, "sorted-set").findings
    assert first.commands == ["BZPOPMAX", "BZPOPMIN"]
    add_known(path := tmp_path / "known.toml", [first])
    with relay(port, lingers_after=(b"BZPOPMIN", b"BZPOPMAX", b"BZMPOP")) as planted:
        result = search(TargetSpec(planted), "disconnects", 100, "sorted-set", read_known(path))
    assert [each.cause for each in result.known] == [first.cause]
    assert result.findings[0].commands == ["BZMPOP"]
    mended = search(TargetSpec(url(port)), "disconnects", 1, "sorted-set", read_known(path))
    assert mended.fixed == [first.cause]


def test_a_listed_bug_of_replication_is_known(start_redis, tmp_path):
    start = partial(start_redis, "--repl-diskless-sync-delay", "0", program="redis-server-8.6")
    primary = start()
    replica = start("--dir", tmp_path, "--replicaof", "127.0.0.1", primary)
    result = search(TargetSpec(url(primary), replica=url(replica)), "replica", 4, "stream")
    assert result.verdict == "valid"
    assert any("DELREF" in each.server_bug for each in result.known)


def test_every_check_gets_a_turn_of_the_shortest_search(port):
    result = conform(TargetSpec(url(port)), Plan(1, 0.001, groups=["string", "generic"])).result
    assert not any("no turn" in note for note in result.notes)
    (counts,) = (note for note in result.notes if "by each check" in note)
    assert all(name in counts for name in ("pairs", "sequences", "scans", "lengths", "sizes"))
    assert any("did not run" in note and "replica (--replica)" in note for note in result.notes)


@pytest.mark.parametrize(
    ("idle", "runs", "why"),
    [("sizes", 1, "got no turn"), ("scans", 2, "had nothing to send"), ("reload", 2, "need")],
)
def test_a_check_that_was_asked_for_and_tested_nothing_is_no_pass(port, idle, runs, why):
    plan = Plan(1, math.inf, runs, ["string"], checks=["lengths", idle])
    result = conform(TargetSpec(url(port)), plan).result
    assert (result.verdict, result.reason.rpartition(" ")[2]) == ("unknown", idle)
    assert any(why in note and f": {idle}" in note for note in result.notes)


def test_no_client_is_killed_on_a_target_that_is_not_disposable(port):
    steps = to_records([step_of("BLPOP k1 0", 1), step_of("QUIT", 1), step_of("LLEN k1")])
    story = ConformanceStory(
        title="", seed=1, steps=steps, check="disconnects", settings={"way": "kill"}
    )
    assert replay(story, TargetSpec(url(port))).result.verdict == "unknown"
    assert b"client|kill" not in ask_at(Address.loopback(port), b"INFO", b"commandstats")
    assert replay(story, TargetSpec(url(port), disposable=True)).result.verdict == "valid"


def test_a_reply_that_is_wrong_at_one_length(port):
    cuts = "local v = redis.call('GET', KEYS[1]) return v and #v == 505 and v:sub(2) or v"
    with relay(port, lambda w: script(cuts, w[1]) if w[0] == b"GET" else w) as planted:
        finding = caught(TargetSpec(planted), "lengths", "string", port)
    assert finding.script[:2] == ['SET k1 "<505 bytes>"', "GET k1"]


def test_a_long_message_that_is_cut(port):
    with relay(port, lambda w: [*w[:2], w[2][:5000]] if w[0] == b"PUBLISH" else w) as planted:
        finding = caught(TargetSpec(planted), "lengths", "string pubsub", port)
    assert [step.command for step in finding.steps][1:] == [["PUBLISH", "ch1", "<5001 bytes>"]]


def test_a_count_that_wraps_is_shrunk_to_its_edge(port):
    wraps = "return redis.call('LLEN', KEYS[1]) % 1024"
    with relay(port, lambda w: script(wraps, w[1]) if w[0] == b"LLEN" else w) as planted:
        finding = caught(TargetSpec(planted, disposable=True), "sizes", "list", port)
    assert finding.title.startswith("LLEN")
    assert finding.script[:2] == ['RPUSH k1 "<for # in 1..1024: m#>"', "LLEN k1"]


def test_a_reload_that_loses_ttls(port):
    loses = b"for _, k in ipairs(redis.call('KEYS', '*')) do redis.call('PERSIST', k) end "
    reload = [b"EVAL", loses + b"return {ok='OK'}", b"0"]
    with relay(port, lambda w: reload if w[0] == b"DEBUG" else w) as planted:
        finding = caught(TargetSpec(planted, disposable=True), "reload", "string", port)
    assert finding.title.endswith("leaves a TTL that differs after DEBUG RELOAD")
    assert len(finding.steps) <= 2
    with pytest.raises(UsageError, match="needs --disposable"):
        replay(story_of(finding), TargetSpec(url(port)))


def test_a_write_that_does_not_reach_the_replica(port, start_redis, tmp_path):
    (folder := tmp_path / "replica").mkdir()
    replica = url(start_redis("--dir", folder, "--replicaof", "127.0.0.1", port))
    hides = "redis.set_repl(redis.REPL_NONE) return redis.call('SPOP', KEYS[1], unpack(ARGV))"
    with relay(
        port, lambda w: script(hides, *w[1:]) if w[0] == b"SPOP" and w[1:] else w
    ) as planted:
        finding = caught(TargetSpec(planted, replica=replica), "replica", "set", port)
    assert finding.title == "SPOP leaves a set that differs on the replica"
    assert len(finding.steps) == 2


def test_a_restart(need, tmp_path):
    command = f"{need('redis-server')} --port {{port}} --bind 127.0.0.1 --dir {tmp_path}"
    forgets = TargetSpec(start=f"{command} --save ''", restart=True)
    assert caught(forgets, "restart", "hash", None).script[0] == "SET k1 a"
    assert search(TargetSpec(start=command, restart=True), "restart", 2, "hash").verdict == "valid"


def test_what_cannot_be_compared_is_refused(port):
    for spec, message in (
        (TargetSpec(url(port), restart=True), "needs --start"),
        (TargetSpec(bundled=True, replica=url(port)), "needs the URL"),
        (TargetSpec(url(port), replica=url(port)), "is not a replica"),
    ):
        with pytest.raises(UsageError, match=message), open_target(spec):
            pass
    with pytest.raises(UsageError, match="may stand for"):
        expanded([step_of("SADD k1 <for # in 1..999999999: #>")])
    steps = to_records([step_of("SET k1 <9000000 bytes>")])
    with pytest.raises(UsageError, match="needs --disposable"):
        replay(
            ConformanceStory(title="", seed=1, steps=steps, check="sizes"), TargetSpec(url(port))
        )


def test_long_replies_are_read_alike_in_any_pieces():
    long = [b"%d" % number for number in range(300)]
    replies = [[long, 1, [long, *long]], long[::-1], 2]
    data, parser, parsed = b"".join(encode_reply(each, 2) for each in replies), ReplyParser(), []
    for at in range(0, len(data), 97):
        parser.feed(data[at : at + 97])
        parsed += iter(parser.next, INCOMPLETE)
    assert parsed == replies


def leaving(own, later):
    steps = [*(step_of(line, 1) for line in [*own, "QUIT"]), step_of(later)]
    settings = {"way": "close"}
    return ConformanceStory(
        title="", seed=1, steps=to_records(steps), check="disconnects", settings=settings
    )


def test_a_clusters_nodes_may_have_different_numbers_of_clients(cluster):
    story = leaving(["MULTI", "SET k1 a"], "GET k1")
    with redis.Redis.from_url(cluster[0], single_connection_client=True):
        results = [replay(story, TargetSpec(cluster[1], disposable=True)).result for _ in range(6)]
    assert {each.verdict for each in results} == {"valid"}


def test_our_proxy_drops_what_a_client_sent_behind_a_wait_that_it_left():
    story = leaving(["BLPOP k1 0", "SET k4 a"], "GET k4")
    assert replay(story, TargetSpec(start=serve_command("proxy"))).result.verdict == "valid"


def test_a_connection_that_stays_open_after_quit(port, monkeypatch):
    monkeypatch.setattr(Disconnects, "patient", Patience(0.3, 0.05))
    steps = to_records([step_of("SUBSCRIBE ch1", 1), step_of("QUIT", 1), step_of("PING")])
    story = ConformanceStory(
        title="", seed=1, steps=steps, check="disconnects", settings={"way": "quit"}
    )
    with relay(port, lambda words: [b"PING"] if words == [b"QUIT"] else words) as planted:
        (finding,) = replay(story, TargetSpec(planted)).result.findings
    assert finding.cause == "QUIT: does not close the connection"
    assert replay(story, TargetSpec(url(port))).result.verdict == "valid"


def test_a_flush_that_a_restart_forgets_is_blamed(tmp_path):
    program = f"{sys.executable} {blind_tracker_bugs_4.__file__} restart-forgets-flushall"
    spec = TargetSpec(start=f"{program} --port {{port}} --dir {tmp_path}", restart=True)
    steps = to_records([step_of("SET k1 a"), step_of("FLUSHALL")])
    story = ConformanceStory(title="", seed=1, steps=steps, check="restart")
    (finding,) = replay(story, spec).result.findings
    assert finding.commands == ["FLUSHALL"]
