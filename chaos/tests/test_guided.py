"""The guided search: what counts as new, where mutations strike, and what a result says."""

import dataclasses
from random import Random

from msgspec.structs import replace

from chaos.tests.setups import LATE_DELETE, acquire, release, setup, story
from redquake_chaos.execute import virtual_time
from redquake_chaos.execute.opening import executor_for
from redquake_chaos.execute.process_pool import ProcessPool
from redquake_chaos.explore.guided.features import PEERS, features_of, is_ahead
from redquake_chaos.explore.guided.moments import Moment, Moments
from redquake_chaos.explore.guided.mutations import Mutator
from redquake_chaos.explore.guided.search import GuidedSearch
from redquake_chaos.explore.random_stories import RandomStories
from redquake_chaos.search import search
from redquake_core.chaos import ChaosResult
from redquake_core.steps import Crash, Pause
from testkit.planted.lock_bugs import BUGS

QUIET = story(acquire(0, gap_ms=10), release(0, gap_ms=100))


def stories_of(name):
    return RandomStories(executor_for(setup(name), ProcessPool(jobs=1)), "seed")


def mutants(name, run, feature, mutation, count):
    tested, random = setup(name), Random(1)
    moment = Moments(run, tested.scenario.workload.operations).at(*features_of(run)[feature])
    choose = stories_of(name).chooser(random, run.story.settings)
    mutator = Mutator(random, choose, tested.faults, moment)
    return (tested.run(mutation(mutator)) for _ in range(count))


def coverage_of(runs):
    guided = GuidedSearch(stories_of("lock-token"), "seed")
    for run in runs:
        guided.learn(run, None)
    guided.add_to(result := ChaosResult(name="", verdict="valid", operations=0))
    return result.coverage


def test_other_clients_and_latencies_reach_nothing_new():
    lock = setup("lock-token")
    same = replace(story(acquire(2, gap_ms=50), release(2, gap_ms=300)), seed=7)
    assert features_of(lock.run(same)).keys() == features_of(lock.run(QUIET)).keys()


def test_a_fault_is_known_by_the_operation_and_command_that_it_struck():
    features = features_of(setup("lock-plain-delete").run(LATE_DELETE))
    (fault,) = (each for each in features if each[0] == "faults")
    assert fault[1:5] == ("pause", "release", "DEL", "before")
    assert features[fault][1] == "client-0"


def test_a_new_line_of_a_users_code_is_a_new_state():
    run = setup("lock-token").run(QUIET)
    further = dataclasses.replace(run.recording, lines=frozenset({"lock.py:12"}))
    assert coverage_of([run] * 4).new_in_last_quarter == 0
    runs = [run] * 3 + [dataclasses.replace(run, recording=further)]
    assert coverage_of(runs).new_in_last_quarter == 1


def test_a_result_says_whether_new_states_were_still_turning_up():
    quiet, faulty = map(setup("lock-plain-delete").run, (QUIET, LATE_DELETE))
    early, late = coverage_of([faulty] + [quiet] * 7), coverage_of([quiet] * 7 + [faulty])
    assert (early.still_growing, late.still_growing) == (False, True)
    assert early.curve[-1] == late.curve[-1] == (8, late.states)


def test_most_strikes_land_on_the_command_that_was_new():
    run = setup("lock-plain-delete").run(QUIET)
    delete = ("operations", "release", "DEL", QUIET.settings)
    runs = mutants("lock-plain-delete", run, delete, Mutator.strike, 40)
    struck = [{(one.fault.host, one.command) for one in each.recording.began} for each in runs]
    assert sum(("client-0", "DEL") in each for each in struck) > 20


def test_healing_ends_a_fault_at_the_moment():
    pause = Pause(host="client-1", duration_ms=3000)
    run = setup("lock-token").run(story(pause, acquire(0, gap_ms=500), release(0, gap_ms=3000)))
    taken = ("operations", "acquire", "SET", run.story.settings)
    (healed,) = mutants("lock-token", run, taken, Mutator.heal, 1)
    assert 500 <= healed.story.steps[0].duration_ms <= 505


def test_holding_back_and_then_restarting_shows_a_forgotten_vote():
    """From a plain election, one mutation makes a second candidate and the next two leaders."""
    candidate, voter = ("candidate", True, False), ("follower", True, False)
    steps = Crash(host="leader", duration_ms=10, gap_ms=100), acquire(0, gap_ms=2000)
    with BUGS["restart-forgets-vote"]():
        run = setup("lock-service").run(story(*steps, scenario="lock-service"))
        ahead = next(each for each in features_of(run) if is_ahead(each))
        assert ahead[2] == candidate
        moment = Moments(run, ("acquire",)).at(*features_of(run)[ahead])
        choose = stories_of("lock-service").chooser(random := Random(1), run.story.settings)
        mutator = Mutator(random, choose, ("pause",), moment)
        contested = (PEERS, 3, voter, candidate, 2)
        held = (setup("lock-service").run(mutator.hold_back()) for _ in range(10))
        run = next(each for each in held if contested in features_of(each))
        restarted = mutants("lock-service", run, contested, Mutator.restart, 30)
        broken = next(each for each in restarted if each.anomalies)
    assert setup("lock-service").run(broken.story).anomalies == []


def test_a_node_restarts_after_the_last_that_it_has_to_say_and_is_slow_to_start():
    said = [("node-1", "node-2", name) for name in ("RAFT.HELLO", "RAFT.VOTE")]
    ahead = [*said, ("node-2", "node-1", "RAFT.APPEND"), ("node-1", "node-2", "RAFT.ACCEPT")]
    moment = Moment(told := story(scenario="lock-service"), 0, "node-1", [], ahead, [], {})
    choose = stories_of("lock-service").chooser(random := Random(1), told.settings)
    held, crash, *rest = Mutator(random, choose, ("pause", "crash"), moment).restart().steps
    assert (held.host, held.trigger.command) == ("node-2", "RAFT.HELLO")
    assert (crash.host, crash.trigger.command) == ("node-1", "RAFT.VOTE")
    assert [each.host for each in rest if isinstance(each, Pause)] == ["node-1"]


def test_a_node_is_held_back_with_no_other_fault_left_to_hinder_the_rest():
    down = Crash(host="leader", duration_ms=6000, gap_ms=100)
    run = setup("lock-service").run(story(down, acquire(0, gap_ms=3000), scenario="lock-service"))
    ahead = next(each for each in features_of(run) if is_ahead(each))
    (held,) = mutants("lock-service", run, ahead, Mutator.hold_back, 1)
    assert held.story.steps[0].duration_ms < 2000


def test_one_seed_gives_one_result_whatever_the_jobs(monkeypatch):
    monkeypatch.setattr(virtual_time, "_IN_PROCESS_S", 0)

    def result(jobs):
        with ProcessPool(jobs=jobs) as pool:
            outcome = search(setup("lock-token"), pool, seed=1, seconds=1, runs=60)
        return replace(outcome.result, seconds=0)

    alone = result(jobs=1)
    assert alone.coverage.states > 100
    assert result(jobs=2) == alone
