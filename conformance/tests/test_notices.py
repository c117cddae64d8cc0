"""Wrong keyspace events and invalidations are seen, and blamed on their command."""

import sys

import pytest

from conformance.tests.conftest import PLANTED_SERVER
from conformance.tests.plans import first_finding
from conformance.tests.stories import story, words
from redquake_conformance.oracle.lockstep.run import ReadBack
from redquake_conformance.replies import plain
from redquake_conformance.setup.opening import TargetSpec, open_target
from redquake_conformance.story.notices import LAST_ID
from redquake_conformance.story.prefixing import under_prefix
from redquake_conformance.target.safety import refusal
from redquake_conformance.triage.reproducer import PATIENT, Reproducer, Trial

HEARS = "1: CONFIG SET notify-keyspace-events KA; 1: PSUBSCRIBE __keyspace@*__:*"
TRACKS = "1: HELLO 3; 1: CLIENT TRACKING ON"
REDIRECT = f'REDIRECT "{LAST_ID.decode()}"'
REDIRECTS = f"2: CLIENT ID; 2: SUBSCRIBE __redis__:invalidate; 1: CLIENT TRACKING ON {REDIRECT}"

CASES = [
    ("LPOP:drops-del", f"{HEARS}; RPUSH k1 a; LPOP k1", "LPOP drops an event"),
    ("SADD:doubles-events", f"{HEARS}; SADD k1 a", "SADD sends an event too many"),
    (
        "APPEND:misnames-events",
        f"{HEARS}; MULTI; APPEND k1 a; GET k1; EXEC",
        "APPEND sends the wrong event",
    ),
    (
        "ZREM:del-comes-first",
        f"{HEARS}; ZADD k1 1 a; ZREM k1 a",
        "ZREM sends its events in the wrong order",
    ),
    ("INCR:does-not-invalidate", f"{REDIRECTS}; 1: GET k1; INCR k1", "INCR drops an invalidation"),
    ("DECR:does-not-invalidate", f"{TRACKS} BCAST PREFIX k; DECR k1", "DECR drops an invalidation"),
    ("HLEN:is-not-tracked", f"{TRACKS}; 1: HLEN k1; SET k1 a", "HLEN drops an invalidation"),
    (
        "SETNX:invalidates-twice",
        f"{TRACKS}; 1: GET k1; 1: SETNX k1 a",
        "SETNX sends an invalidation too many",
    ),
]


def planted_url(start, *bugs):
    server = PLANTED_SERVER.with_name("notice_bugs.py")
    return f"redis://127.0.0.1:{start(sys.executable, server, *bugs, '--port', '{port}')}"


def differences(target, text):
    reproducer, steps = Reproducer(target), story(text)
    found = reproducer.run(steps, Trial(ReadBack.ALL, reproducer.hasty._replace(reply_s=5)))
    assert found or reproducer.most_steps_judged == len(steps)
    return [f"{each.command} {each.mismatch.detail}" for each in found]


def classes_of(target):
    return plain(target.ask(b"CONFIG", b"GET", b"notify-keyspace-events"))[1]


def test_each_fault_is_blamed_on_its_command(start):
    url = planted_url(start, *(bug for bug, *_ in CASES))
    with open_target(TargetSpec(url, disposable=True)) as target:
        for _, text, finding in CASES:
            assert differences(target, text) == [finding]
        assert classes_of(target) == b""


@pytest.mark.parametrize("fault", ["drops-events", "does-not-invalidate"])
def test_what_expires_unasked_must_be_told(start, fault):
    steps = story(f"{HEARS}; 2: HELLO 3; 2: CLIENT TRACKING ON BCAST; SET k1 a PX 300; PING")
    steps[-1] = steps[-1]._replace(gap_ms=600)
    with open_target(TargetSpec(planted_url(start, f"expiry:{fault}"), disposable=True)) as target:
        runs = (Reproducer(target).run(steps, Trial(ReadBack.NONE, PATIENT)) for _ in range(10))
        (found,) = next(filter(None, runs))  # a stalled machine leaves a run unjudged
    assert found.command == "EXPIRE"
    assert found.mismatch.detail.startswith("drops")


@pytest.mark.usefixtures("without_probing")
def test_the_search_finds_a_doubled_event(start):
    spec = TargetSpec(planted_url(start, "SADD:doubles-events"), disposable=True)
    finding = first_finding(spec, ["pubsub", "set"])
    assert finding.title == "SADD sends an event too many"
    assert [step.command[0] for step in finding.steps] == ["CONFIG", "PSUBSCRIBE", "SADD"]


def test_a_shared_target_is_heard_as_it_is_set(start):
    url = planted_url(start, "SADD:drops-events")
    with open_target(TargetSpec(url)) as target:
        assert not target.notifications.are_audible
        target.ask(b"CONFIG", b"SET", b"notify-keyspace-events", b"Ks")
    with open_target(TargetSpec(url)) as target:
        text = "1: PSUBSCRIBE __keyspace@*__:*; SET k2 a; SADD k1 a"
        assert differences(target, text) == ["SADD drops an event"]
        for line in (
            "CONFIG SET notify-keyspace-events KA",
            "PSUBSCRIBE __keyevent@0__:*",
            "CLIENT TRACKING ON REDIRECT 5",
        ):
            assert refusal(words(line), target)


@pytest.mark.parametrize("program", ["redis-server", "redis-server-8.6", "valkey-server-9.1"])
def test_real_servers_pass_and_keep_their_setting(start, need, program):
    setting = ("--notify-keyspace-events", "KAn")  # CONFIG GET hides the n
    port = start(need(program), "--port", "{port}", "--bind", "127.0.0.1", "--save", "", *setting)
    spec = TargetSpec(f"redis://127.0.0.1:{port}", disposable=True)
    expires = (f"{HEARS}; SET k1 a; SET k1 a PXAT 1", f"{TRACKS}; 1: GET k1; SET k1 a PXAT 1")
    with open_target(spec) as target:
        for text in (*(text for _, text, _ in CASES), *expires):
            assert differences(target, text) == []
    with open_target(spec) as target:
        assert target.notifications.classes == "g$lshzxetdnK"


def test_real_redis_tells_that_the_only_field_has_expired(start_redis):
    port = start_redis("--hz", "1", program="redis-server-8.6")  # so that a read finds it first
    steps = story(f"{HEARS}; HSET k1 a 1; HPEXPIRE k1 100 FIELDS 1 a; PING")
    steps[-1] = steps[-1]._replace(gap_ms=120)
    with open_target(TargetSpec(f"redis://127.0.0.1:{port}", disposable=True)) as target:
        reproducer = Reproducer(target)
        for _ in range(10):  # a stalled machine leaves a run unjudged
            assert reproducer.run(steps, Trial(ReadBack.NONE, PATIENT)) == []
            if reproducer.most_steps_judged == len(steps):
                return
    pytest.fail("no run was judged")


def test_only_our_own_keys_are_listened_for():
    sent = under_prefix(words("PSUBSCRIBE __keyspace@*__:* __keyspace@* __*"), b"p:")
    assert sent[1:] == (b"__keyspace@*__:p:*", b"p:__keyspace@*", b"p:__*")
    assert under_prefix(words('CLIENT TRACKING ON BCAST PREFIX ""'), b"p:")[-1] == b"p:"
