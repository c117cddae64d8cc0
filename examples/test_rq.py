"""RQ's default worker, which forks for each job. A job needs `Retry` to outlive its worker."""

import time

from redis import Redis
from rq import Queue, Retry, Worker

import redquake


def ship(order):
    time.sleep(0.2)
    redquake.record("done", order)


def enqueue(env, job):
    Queue(connection=Redis.from_url(env.url)).enqueue(ship, job, retry=Retry(max=10))


def work(env):
    timers = {"worker_ttl": 20, "maintenance_interval": 10, "job_monitoring_interval": 5}
    Worker(["default"], connection=Redis.from_url(env.url), **timers).work()


jobs = redquake.worker_scenario(enqueue, work, recovers_within_s=1200)
once = redquake.worker_scenario(enqueue, work, promise="at-most-once", recovers_within_s=120)


def test_no_job_is_lost():
    redquake.verify(jobs, seed=1, runs=4)
