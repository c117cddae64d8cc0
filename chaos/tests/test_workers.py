"""`worker_scenario`, on small workers made by hand."""

import asyncio
import atexit
import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis
import redis.asyncio

import redquake
from chaos.tests.actors import anomalies_in_a_batch, connect
from redquake_chaos import search
from redquake_chaos.execute.setup import Setup
from redquake_chaos.execute.validation import validate
from redquake_chaos.explore.sweep.points import points_of
from redquake_chaos.narrate.timeline import tell
from redquake_chaos.scenarios.user.sources import scenarios_in
from redquake_core.chaos import ChaosStory, Settings
from redquake_core.errors import UsageError
from redquake_core.steps import ClientCrash, DropReply, GracefulStop, Operation, Partition, Trigger
from redquake_worlds.options import WorldOptions
from redquake_worlds.registry import open_world
from redquake_worlds.sim.world import SIM

JOB = Operation(client=0, do="enqueue")
CRASH = ClientCrash(host="worker-0", gap_ms=100)
STOP = GracefulStop(host="worker-0", gap_ms=100)


class LibraryError(Exception):
    pass


def enqueue(env, job):
    connect(env).rpush("jobs", job)


def do(job):
    time.sleep(0.5)
    redquake.record("done", job)


def pops(env):
    client = connect(env)
    while True:
        if popped := client.blpop(["jobs"], 1):
            do(popped[1])


def strands(env, recover_after_s=None):
    """It keeps a job in a list of its own until that is done."""
    client = connect(env)
    if recover_after_s is not None and client.llen("taken"):
        time.sleep(recover_after_s)
        client.lmove("taken", "jobs")
    while True:
        if job := client.blmove("jobs", "taken", 1):
            do(job)
            client.lrem("taken", 1, job)


def recovers(env):
    strands(env, recover_after_s=20)


def finishes_first(env):
    client, asked = connect(env), []
    signal.signal(signal.SIGTERM, lambda *_: asked.append(True))
    while not asked:
        if popped := client.blpop(["jobs"], 1):
            do(popped[1])


def run(work, *steps, enqueue=enqueue, world=SIM, **options):
    options = {"workers": 1, "recovers_within_s": 5} | options
    setup = Setup(redquake.worker_scenario(enqueue, work, **options), world)
    story = ChaosStory(scenario="jobs", seed=1, settings=Settings(clients=1), steps=steps)
    validate(story, setup)
    ran = setup.run(story)
    timeline = tell(ran.recording, setup.scenario.workload, None)
    return ran, " ".join(moment.sentence for moment in timeline.moments), setup


def outcome(*args, **options):
    ran = run(*args, **options)[0]
    return ran.anomalies or ran.judgement.verdict


def test_it_stops_waiting_once_all_jobs_are_done():
    ran, _, _ = run(pops, JOB, JOB, recovers_within_s=3600)
    assert ran.judgement.verdict == "valid"
    assert ran.recording.history[-1].time < 5e9


def test_a_crash_loses_a_popped_job_and_the_worker_restarts_for_the_next():
    ran, told, _ = run(pops, JOB, JOB, CRASH)
    assert ran.finding("lost").sentences[-1] == "No key holds it."
    assert "worker 0 restarts" in told
    assert list(ran.recording.history[-1].value["undone"]) == ["1"]


def test_the_finding_names_the_key_that_holds_the_job():
    ran, _, _ = run(strands, JOB, CRASH)
    assert 'still in the key "taken"' in ran.finding("lost").sentences[-1]


@pytest.mark.parametrize(("within_s", "expected"), [(15, ["lost"]), (25, "valid")])
def test_a_job_is_lost_only_after_its_time_to_recover(within_s, expected):
    assert outcome(recovers, JOB, CRASH, recovers_within_s=within_s) == expected


def test_the_steps_wait_for_a_worker_that_is_slow_to_start():
    def slow(env):
        time.sleep(10)
        pops(env)

    assert outcome(slow, JOB, CRASH) == ["lost"]


def test_a_backlog_is_no_loss():
    assert outcome(pops, *[JOB] * 10, recovers_within_s=1) == "valid"


@pytest.mark.parametrize(
    ("promise", "expected"),
    [("at-least-once", "valid"), ("at-most-once", ["duplicate"]), ("exactly-once", ["duplicate"])],
)
def test_a_trigger_strikes_after_the_last_step_and_a_duplicate_may_come_late(promise, expected):
    crash = ClientCrash(host="worker-0", trigger=Trigger(command="LREM"))
    ran, _, _ = run(recovers, crash, JOB, promise=promise, recovers_within_s=30)
    assert ran.recording.faults == ["client-crash"]
    assert (ran.anomalies or ran.judgement.verdict) == expected


@pytest.mark.parametrize(("delay_s", "expected"), [(0, "unknown"), (30, "valid")])
def test_a_job_may_be_delayed(delay_s, expected):
    def late(env):
        _, job = connect(env).blpop(["jobs"])
        time.sleep(30)
        do(job)

    assert outcome(late, JOB, delay_s=delay_s) == expected


def test_a_graceful_stop_loses_a_job_unless_the_worker_finishes_it():
    assert outcome(pops, JOB, STOP) == ["lost"]
    assert outcome(finishes_first, JOB, JOB, STOP) == "valid"


def test_a_worker_that_outstays_its_grace_is_killed():
    ran, told, _ = run(finishes_first, JOB, GracefulStop(host="worker-0", gap_ms=100, grace_ms=50))
    assert ran.anomalies == ["lost"]
    assert "worker 0 is killed" in told


def test_a_graceful_stop_on_real_nodes():
    world = open_world(WorldOptions(on="local"))
    stop = GracefulStop(host="worker-0", trigger=Trigger(when="after", command="BLPOP"))
    ran, told, _ = run(finishes_first, stop, JOB, JOB, world=world)
    assert ran.judgement.verdict == "valid"
    assert "worker 0 ends" in told


@pytest.mark.parametrize("end", [lambda: None, lambda: os._exit(3), lambda: 1 / 0])
def test_a_worker_that_ends_by_itself_is_restarted(end):
    def one_job(env):
        do(connect(env).blpop(["jobs"])[1])
        end()

    assert outcome(one_job, *[JOB] * 4) == "valid"


POOLS = []


def in_a_pool_left_open(job):
    POOLS.append(ThreadPoolExecutor())
    POOLS[-1].submit(do, job)


def in_a_thread_that_outlives_an_error(job):
    threading.Thread(target=do, args=[job]).start()
    raise LibraryError


@pytest.mark.parametrize(
    "start",
    [
        in_a_pool_left_open,
        in_a_thread_that_outlives_an_error,
        lambda job: multiprocessing.Process(target=do, args=[job]).start(),
        lambda job: atexit.register(do, job),
    ],
)
def test_a_worker_ends_as_a_python_program_does(start):
    assert outcome(lambda env: start(connect(env).blpop(["jobs"])[1]), JOB, JOB) == "valid"


def test_a_worker_ends_so_on_real_nodes():
    def work(env):
        in_a_pool_left_open(connect(env).blpop(["jobs"])[1])

    assert outcome(work, JOB, JOB, world=open_world(WorldOptions(on="local"))) == "valid"


def test_a_search_in_the_usual_time_runs_enough_stories_or_gives_no_verdict(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("redquake.verifying.USUAL_SECONDS", 0.001)
    monkeypatch.setattr(search, "_LEAST_STORIES_OF_WORKERS", 4)
    scenario = redquake.worker_scenario(enqueue, pops, workers=1, faults=[])
    assert redquake.verify(scenario, seed=1).stories >= 4

    monkeypatch.setattr(search, "_LEAST_STORIES_OF_WORKERS", 10_000)
    monkeypatch.setattr(search, "_LONGEST_FOR_WORKERS_S", 0.5)
    with pytest.raises(AssertionError, match="of the usual 10000"):
        redquake.verify(scenario, seed=1)


def test_a_file_may_need_the_url_as_it_is_loaded(monkeypatch, tmp_path):
    monkeypatch.delenv("REDIS_URL", raising=False)
    (file := tmp_path / "app.py").write_text(
        "import os, redis, redquake\n"
        "client = redis.from_url(os.environ['REDIS_URL'])\n"
        "jobs = redquake.worker_scenario(lambda env, job: 0, lambda env: 0)\n"
    )
    assert list(scenarios_in(file)) == ["jobs"]
    assert "REDIS_URL" not in os.environ


def test_after_a_fault_no_class_of_exception_is_a_finding():
    def wrapped(function):
        def call(*args):
            try:
                function(*args)
            except redis.RedisError:
                raise LibraryError("the broker is away") from None

        return call

    drops = [
        DropReply(host="client-0", then="reset", trigger=Trigger(command="RPUSH")),
        DropReply(host="worker-0", then="reset", trigger=Trigger(command="BLPOP")),
    ]
    ran, told, _ = run(wrapped(pops), *drops, JOB, JOB, enqueue=wrapped(enqueue))
    assert "worker 0 ends with LibraryError" in told
    assert "gives up its enqueue: LibraryError" in told
    assert "client-error" not in ran.anomalies


def test_with_no_fault_an_exception_in_enqueue_is_a_finding():
    assert outcome(pops, JOB, enqueue=lambda env, job: 1 / 0) == ["client-error"]


def test_async_functions():
    async def send(env, job):
        await redis.asyncio.from_url(env.url).rpush("jobs", job)

    async def work(env):
        client = redis.asyncio.from_url(env.url)
        while True:
            if popped := await client.blpop(["jobs"], 1):
                await asyncio.sleep(0.5)
                redquake.record("done", popped[1])

    cut = Partition(host="worker-0", duration_ms=500)
    assert outcome(work, cut, JOB, enqueue=send) == "valid"
    assert outcome(work, JOB, STOP, enqueue=send) == ["lost"]


def test_a_worker_that_cannot_run_is_an_error():
    with pytest.raises(UsageError, match=r"(?s)worker 0 cannot run even with no fault.*1 / 0"):
        run(lambda env: 1 / 0, JOB)


@pytest.mark.parametrize("work", [lambda env: time.sleep(999), lambda env: None])
def test_a_search_in_which_no_job_can_be_done_is_an_error(work):
    scenario = redquake.worker_scenario(enqueue, work, recovers_within_s=2)
    with pytest.raises(UsageError, match="even with no fault, no job was done"):
        anomalies_in_a_batch(scenario)


def test_a_lazy_proxy_beside_the_code_is_not_set_off(monkeypatch):
    class Proxy:
        __class__ = property(lambda self: 1 / 0)

    monkeypatch.setitem(globals(), "task", Proxy())
    assert outcome(pops, JOB) == "valid"


def test_a_record_that_names_no_job():
    def work(env):
        redquake.record("done", "yes")
        pops(env)

    assert outcome(work, JOB) == ["never-sent"]


def test_the_sweep_has_points_in_a_job_and_at_its_acknowledgement():
    ran, _, setup = run(strands, JOB)
    names = {point.name for point in points_of(setup, ran)}
    assert {"while a job runs", "worker sends LREM to server"} <= names


def test_a_search_finds_what_a_graceful_stop_loses():
    scenario = redquake.worker_scenario(enqueue, pops, faults="graceful-stop", recovers_within_s=2)
    assert anomalies_in_a_batch(scenario, 10) == {"lost"}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"enqueue": lambda job: None}, r"enqueue\(env, job\)"),
        ({"work": "celery worker"}, r"work\(env\)"),
        ({"workers": 0}, "workers must be"),
        ({"recovers_within_s": 3601}, "recovers_within_s must be"),
        ({"delay_s": "5"}, "delay_s must be"),
        ({"promise": "twice"}, "promise"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(UsageError, match=cause):
        redquake.worker_scenario(**{"enqueue": enqueue, "work": pops} | options)


def test_only_workers_stop_gracefully():
    with pytest.raises(UsageError, match="needs a worker_scenario"):
        redquake.scenario(connect, [connect], invariant=lambda: True, faults=["graceful-stop"])
    with pytest.raises(UsageError, match="unknown worker 'client-0'"):
        run(pops, GracefulStop(host="client-0"))
