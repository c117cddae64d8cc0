"""Where newer clusters route otherwise than Redis 7.0 does, on real ones."""

import pytest

from conformance.tests.stories import story
from redquake_conformance.oracle.lockstep.run import ReadBack
from redquake_conformance.setup.opening import TargetSpec, open_target
from redquake_conformance.story.requests import REQUESTS
from redquake_conformance.triage.causes import Cause
from redquake_conformance.triage.reproducer import PATIENT, Reproducer, Trial
from redquake_conformance.triage.server_bugs import bugs_of
from testkit.real_cluster import real_cluster
from testkit.versions import PROGRAMS

OPEN = "SET k1{a} 1; 9@1: IMPORTING 0; 9@0: MIGRATING 1"
STORIES = [
    "@1: SUNSUBSCRIBE k1{a}; @0: SUNSUBSCRIBE k1{a} k2{b}",
    "@1: XREADGROUP a a a STREAMS k1{a} k2 a; @1: XREAD STREAMS k1{a} k2{a} 0",
    f"{OPEN}; @0: MOVE k1{{a}} 0; @0: COPY k1{{a}} k1{{a}} DB 1; @0: COPY k2{{a}} k2{{a}} DB 0",
    f"{OPEN}; @1: MOVE k1{{a}} a; @1: ASKING; @1: MOVE k1{{a}} a",
    f"{OPEN}; @0: MULTI; @0: GET k2{{a}}; @0: EXEC",
    f"{OPEN}; @0: MULTI; @0: MGET k1{{a}} k2{{a}}; @0: EXEC",
    f"{OPEN}; @0: MULTI; @0: MOVE k1{{a}} 1; @0: EXEC",
    f"{OPEN}; @1: ASKING; @1: MULTI; @1: MGET k1{{a}} k2{{a}}; @1: EXEC",
    f"{OPEN}; @1: MULTI; @1: GET k2{{a}}; @1: EXEC",
    f"{OPEN}; @1: MULTI; @1: MOVE k2{{a}} 1; @1: EXEC",
    f"{OPEN}; @0: WATCH k2{{a}}; @0: MULTI; @0: WATCH k2{{a}}; @0: EXEC",
    f"{OPEN}; @0: MULTI; @0: SPUBLISH k2{{a}} a; @0: GET k2{{a}}; @0: EXEC",
    f"{OPEN}; @0: MULTI; @0: GET k1{{a}}; @0: SPUBLISH k2{{a}} a; @0: EXEC",
    f"{OPEN}; @0: MULTI; GET k1{{a}}; PUBLISH k2 a; 9@0: MIGRATE k1{{a}} 1; EXEC",
    f"{OPEN}; @0: MULTI; PUBLISH k2 a; GET k1{{a}}; 9@0: MIGRATE k1{{a}} 1; EXEC",
    "@0: MULTI; @0: GET k1{a}; @0: GET k2{d}; @0: GET k1{a}; @0: EXEC",
    "@0: MULTI; @0: GET k1{a}; @0: SPUBLISH k2{d} a; @0: EXEC",
    "@1: GEORADIUSBYMEMBER k1{a} a 1 KM STOREDIST k2{b} STOREDIST k1{a}",
    "@1: XREADGROUP GROUP g c CLAIM 1 STREAMS k1{a} >",
    "RPUSH k1{a} 1; SORT k1{a} GET #; SORT k1{a} BY k{a}*; SORT k1{a} GET k*",
]


@pytest.mark.parametrize("name", ["redis-8", "valkey-9"])
def test_the_model_routes_as_the_server_does(need, name):
    wrong = []
    with (
        real_cluster(need(PROGRAMS[name])) as urls,
        open_target(TargetSpec(urls[0], disposable=True)) as target,
    ):
        for bug in bugs_of(target):
            bug.get_past(target)
        for text in STORIES:
            reproducer = Reproducer(target)
            steps = story(text)
            if any(REQUESTS[each](steps[0].command) for each in target.avoided_requests):
                continue  # this server has a listed bug there, so it is never sent
            found = reproducer.run(steps, Trial(ReadBack.NONE, PATIENT))
            wrong += [(text, str(Cause.of(each)), each.expected, each.actual) for each in found]
            wrong += [(text, "not judged")] * (reproducer.most_steps_judged == 0)
    assert wrong == []
