"""RQ 1.10.1 pops a job before it notes that it has it, so a crash in between loses the job."""

from redis import Redis
from rq import Queue, Retry, Worker

import redquake


def ship(order):
    redquake.record("done", order)


def enqueue(env, job):
    Queue(connection=Redis.from_url(env.url)).enqueue(ship, job, retry=Retry(max=10))


def work(env):
    Worker(["default"], connection=Redis.from_url(env.url)).work()


# Its workers seldom look for a dead worker's jobs.
jobs = redquake.worker_scenario(enqueue, work, recovers_within_s=1800, breaks="lost")


def test_a_job_is_lost():
    redquake.verify(jobs, seed=1, runs=6)
