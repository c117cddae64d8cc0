from msgspec.structs import replace

import redquake
from chaos.tests.setups import LATE_DELETE, acquire, release, setup, story
from chaos.tests.wrong_locks import LEASE_S, TwiceWrong
from redquake_chaos.execute.process_pool import ProcessPool
from redquake_chaos.execute.setup import Setup
from redquake_chaos.execute.virtual_time import VirtualTimeExecutor
from redquake_chaos.explore import search
from redquake_chaos.explore.shrink import cuts, hardening
from redquake_chaos.explore.shrink.shrinker import Shrinker
from redquake_core.chaos import ChaosStory, Settings
from redquake_core.steps import Await, Burst, ClientCrash, Crash, Partition, Pause, Trigger
from redquake_worlds.sim.world import SIM

ISOLATE = Partition(host="primary", peers=("nodes",), duration_ms=2000)
NOISY = replace(
    LATE_DELETE, steps=(*LATE_DELETE.steps[:3], Burst(seed=2, count=60, spacing_ms=100))
)
# Client 0's DEL lands a millisecond after its lease ends, as client 1's SET just has.
RACE = story(
    acquire(0),
    Pause(host="client-0", trigger=Trigger(command="DEL"), duration_ms=1904),
    release(0, gap_ms=100),
    acquire(1, gap_ms=1902),
    acquire(2, gap_ms=100),
)


class Counting(VirtualTimeExecutor):
    work = 0

    def run(self, story):
        run = super().run(story)
        Counting.work += run.work
        return run


def executor(name):
    return Counting(setup(name), ProcessPool(jobs=1))


def shrunk(executor, story, seconds=600):
    run = executor.run(story)
    assert run.shows("two-holders")
    return Shrinker(executor, seconds).shrink([run], "two-holders").story


def test_shrinking_opens_bursts_and_ends_at_the_minimum():
    plain = executor("lock-plain-delete")
    short = shrunk(plain, NOISY)
    assert sorted(step.kind for step in short.steps) == [*["operation"] * 4, "pause"]
    assert plain.is_robust(short, "two-holders")


def test_a_race_is_given_room_until_it_is_robust():
    plain = executor("lock-plain-delete")
    assert not plain.is_robust(RACE, "two-holders")
    roomy = shrunk(plain, RACE)
    assert len(roomy.steps) == 5
    assert plain.is_robust(roomy, "two-holders")


def test_the_limit_is_an_amount_of_work(monkeypatch):
    plain = executor("lock-plain-delete")
    monkeypatch.setattr(Counting, "work_a_second", 1)
    monkeypatch.setattr(Counting, "work", 0)
    short = shrunk(plain, NOISY, seconds=600)
    assert 300 < Counting.work < 600 + 2 * setup("lock-plain-delete").run(NOISY).work
    assert len(plain.setup.schedule(short)) < 20
    assert plain.run(short).shows("two-holders")


def test_without_time_or_after_an_interrupt_the_story_stays_as_it_was_seen():
    plain = executor("lock-plain-delete")
    assert shrunk(plain, NOISY, seconds=0) == NOISY
    plain.pool.interrupted = True
    assert shrunk(plain, NOISY) == NOISY


def test_a_guess_keeps_the_witness_and_one_fault_near_it():
    there = setup("lock-token-restart")
    crash = Crash(host="server", gap_ms=50, duration_ms=10)
    idle = Pause(host="client-2", duration_ms=10)
    run = there.run(
        story(idle, acquire(2), release(2, 100), acquire(0, 900), crash, acquire(1, 100))
    )
    guesses = cuts.around_witness(
        there.schedule(run.story), run.recording, run.finding("two-holders")
    )
    assert [step for _, step in next(guesses)] == [acquire(0), acquire(1)]
    assert next(guesses) == [(0, acquire(0)), (50, replace(crash, gap_ms=0)), (150, acquire(1))]


def two_causes():
    scenario = redquake.lock_scenario(TwiceWrong, LEASE_S, faults=["client-crash"])
    there = VirtualTimeExecutor(Setup(scenario, SIM), ProcessPool(jobs=1))
    crash = ClientCrash(host="client-2", trigger=Trigger(command="EXPIRE"), gap_ms=3000)
    return there, there.run(story(acquire(0), acquire(1), crash, acquire(2)))


def test_an_anomaly_that_there_is_no_time_to_shrink_is_still_told(monkeypatch):
    monkeypatch.setattr(search, "SHRINK_SECONDS", 0)
    there, both = two_causes()
    parts = story(*both.story.steps[:2]), story(*both.story.steps[2:])
    candidates = {run.anomalies[0]: [run] for run in map(there.run, parts)}
    failures = search.Search(there, 1, candidates=candidates).failures()
    assert {each.anomaly for each in failures} == {"never-freed", "two-holders"}
    assert sum("neither fully shrunk" in (each.repeats.note or "") for each in failures) == 1


def test_each_of_two_causes_gets_a_short_story_of_its_own():
    there, both = two_causes()
    ends = Shrinker(there, 600).shrink_each(dict.fromkeys(both.anomalies, (both,)))
    lengths = {anomaly: len(run.story.steps) for run in ends for anomaly in run.anomalies}
    assert lengths == {"never-freed": 2, "two-holders": 2}


def test_a_story_that_lets_an_election_pass_is_made_to_wait_for_it():
    failover = executor("lock-token-failover")
    run = failover.run(story(ISOLATE, acquire(0), acquire(1, gap_ms=1000)))
    assert run.shows("two-holders")
    assert not failover.is_robust(run.story, "two-holders")
    assert next(hardening.awaiting_election(run)).steps[2:] == (Await(), acquire(1, gap_ms=100))


def test_a_story_that_outruns_the_news_of_an_election_is_not_robust():
    cut_off = Partition(host="primary", duration_ms=4000)
    last_to_hear = Partition(
        host="sentinel-1",
        also=("sentinel-2",),
        peers=("replica-1", "sentinel-3"),
        gap_ms=200,
        duration_ms=3000,
    )
    steps = (cut_off, last_to_hear, Await(limit_ms=6000), acquire(1), acquire(2))
    race = ChaosStory(scenario="", seed=810599109, settings=Settings(lease_ms=4000), steps=steps)
    failover = executor("lock-token-failover")
    assert failover.run(race).shows("two-holders")
    assert not failover.is_robust(race, "two-holders")


def test_a_story_that_hangs_on_a_quick_election_ends_slow_enough_for_real_sentinels(monkeypatch):
    monkeypatch.setattr(Counting, "conditions", lambda *_: ())
    failover = executor("lock-token-failover")
    quick = story(ISOLATE, acquire(0), Await(), acquire(1, 100))
    real_pace = failover.real_pace(quick)
    assert not failover.run_under(real_pace, quick).shows("two-holders")
    slow = shrunk(failover, quick, seconds=2)
    assert len(slow.steps) <= 4
    assert failover.run_under(real_pace, slow).shows("two-holders")
