"""Real servers' bugs are reported as known on that server and version, and nowhere else."""

from dataclasses import replace

import pytest
import redis

from conformance.tests.clusters import on_each
from conformance.tests.stories import story, words
from redquake_conformance.generate.command_set import GROUPS
from redquake_conformance.oracle.lockstep.run import ReadBack
from redquake_conformance.replay import replay
from redquake_conformance.setup.opening import TargetSpec, open_target
from redquake_conformance.story.requests import REQUESTS
from redquake_conformance.story.steps import from_records
from redquake_conformance.target.identity import identify
from redquake_conformance.target.safety import refusal
from redquake_conformance.target.target import Target
from redquake_conformance.triage.acceptance import Acceptance
from redquake_conformance.triage.causes import Cause
from redquake_conformance.triage.reproducer import PATIENT, Reproducer, Trial
from redquake_conformance.triage.server_bugs import bugs_of, server_bugs
from redquake_conformance.triage.traits import answer_of
from redquake_conformance.triage.triage import Triage
from redquake_core.budget import Budget
from redquake_core.conformance import ConformanceStory
from redquake_core.errors import UsageError
from redquake_reference.engine.profiles import PROFILES
from redquake_reference.engine.quirks.bugs import BugQuirk
from redquake_worlds.external.address import Address
from testkit.real_cluster import real_cluster
from testkit.versions import PROGRAMS

CAREFUL = Trial(ReadBack.ALL, PATIENT)


def listed_for(name, *, disposable):
    bugs = (bug for bug in server_bugs() if PROFILES[name].is_among(bug.versions) and not bug.check)
    return {bug.reason for bug in bugs if disposable or not (bug.needs_cluster or bug.harms_others)}


@pytest.mark.parametrize("name", PROFILES)
def test_each_listed_bug_shows_until_the_model_takes_it_on(start_redis, name):
    spec = TargetSpec(f"redis://127.0.0.1:{start_redis(program=PROGRAMS[name])}", disposable=True)
    with open_target(spec) as target:
        for bug in (bug for bug in bugs_of(target) if not (bug.check or bug.crashes)):
            found = Reproducer(target).run(from_records(bug.steps), CAREFUL)
            assert found, bug.reason
            if bug.request:
                assert (str(Cause.of(found[0])), answer_of(found[0])) == (bug.cause, bug.answer)
            bug.get_past(target)
            assert not Reproducer(target).run(from_records(bug.steps), CAREFUL), bug.reason


def test_a_listed_crash_is_told_and_not_tried(start_redis):
    url = f"redis://127.0.0.1:{start_redis(program=PROGRAMS['redis-7.4'])}"
    acceptance = Acceptance([])
    with open_target(TargetSpec(url, disposable=True)) as target:
        acceptance.retry(Triage(Reproducer(target), Budget(1), 1, GROUPS), {})
    assert "not tried here: FUNCTION FLUSH" in acceptance.notes[-1]
    assert refusal(words("FUNCTION FLUSH"), target)


def retried(spec):
    acceptance = Acceptance([])
    with open_target(spec) as target:
        triage = Triage(Reproducer(target), Budget(1), 1, GROUPS)
        acceptance.retry(triage, {})
    return {case.server_bug for case in triage.casebook.cases}, acceptance.notes, target.left_out


@pytest.mark.parametrize(("name", "command"), [("redis-8", "PFMERGE"), ("valkey-9", "MSETEX")])
def test_a_cluster_has_its_bugs_reported_and_keeps_no_key(need, name, command):
    with real_cluster(need(PROGRAMS[name])) as urls:
        known, notes, left_out = retried(TargetSpec(urls[0]))
        assert known == listed_for(name, disposable=False)
        assert "not tried here: In a cluster" in notes[-1]
        assert (command in left_out, on_each(urls, "DBSIZE")) == (True, [0, 0, 0])

        stranding = next(bug for bug in server_bugs() if bug.unrouted == command)
        with pytest.raises(UsageError, match=r"DEL cannot reach|does not own it"):
            replay(ConformanceStory(title="", seed=0, steps=stranding.steps), TargetSpec(urls[0]))

        known, notes, left_out = retried(TargetSpec(urls[0], disposable=True))
        assert (known, notes) == (listed_for(name, disposable=True), [])
        assert (command in left_out, on_each(urls, "DBSIZE")) == (True, [0, 0, 0])


def test_a_server_without_a_profile_is_not_forgiven_the_bugs_of_others():
    identity = identify(b"redis_version:7.4.0\r\nother_version:1.0\r\n", None, None)
    assert identity.is_lenient
    assert not any(map(identity.may_flip, BugQuirk))
    assert not any(bug in profile for bug in BugQuirk for profile in PROFILES.values())


def test_a_stale_range_error_of_sort_stores_nothing(start_redis):
    steps = story("RPUSH k1 1.5; ZADD k1 1e999 a; SORT k1 STORE k2; SORT_RO k1; EXISTS k2")
    with open_target(TargetSpec(f"redis://127.0.0.1:{start_redis()}", disposable=True)) as target:
        assert Reproducer(target).run(steps, CAREFUL)
        target.profile = target.profile.flipping(BugQuirk.SORT_SEES_STALE_RANGE_ERROR)
        reproducer = Reproducer(target)
        assert (reproducer.run(steps, CAREFUL), reproducer.most_steps_judged) == ([], len(steps))


def test_other_clients_of_a_shared_server_can_still_sort(start_redis):
    port = start_redis()
    with open_target(TargetSpec(f"redis://127.0.0.1:{port}")) as target:
        reproducer = Reproducer(target)
        Acceptance([]).retry(Triage(reproducer, Budget(1), 1, GROUPS), {})
        for number in ("1e400", "(-1e5000", "5e-324"):
            reproducer.run(story(f"ZCOUNT k1 {number} 1"), CAREFUL)
    with redis.Redis("127.0.0.1", port) as other:
        assert not {"cmdstat_hincrbyfloat", "cmdstat_zcount"} & set(other.info("commandstats"))


@pytest.mark.parametrize(
    ("line", "is_sent"),
    [
        ("PFMERGE k1", False),
        ("COMMAND GETKEYS PFMERGE k1", False),
        ("PFMERGE k1 k2", True),
        ("GEORADIUSBYMEMBER k1 a 1 m STOREDIST k2 STORE k3", False),
        ("GEORADIUS k1 0 0 1 m STORE k2", True),
        ("SET k1 a IFDEQ a GET", False),
        ("SET k1 a IFDEQ a", True),
    ],
)
def test_only_a_mishandled_request_is_left_out(line, is_sent):
    target = Target(Address.loopback(1), disposable=True)
    assert refusal(words(line), target) is None
    target.avoided_requests |= REQUESTS.keys()
    assert (refusal(words(line), target) is None) == is_sent


def test_a_mishandled_request_excuses_no_other_difference(start_redis):
    with open_target(TargetSpec(f"redis://127.0.0.1:{start_redis()}")) as target:
        triage = Triage(Reproducer(target), Budget(1), 1, GROUPS)
        Acceptance([]).retry(triage, {})
    assert target.avoided_requests == {"PFMERGE with no source", "GEORADIUS with two STOREs"}
    for case in triage.casebook.cases:
        alike = replace(case.difference, culprit=words("COMMAND GETKEYS GET k1"))
        assert triage.casebook.resembling(alike) is None
