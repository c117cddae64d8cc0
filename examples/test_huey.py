"""Huey takes a task off its list before it runs it, so a worker's crash loses the task."""

import os
import time

from huey import RedisHuey

import redquake

huey = RedisHuey("shop", url=os.getenv("REDIS_URL"))


@huey.task(retries=3)
def ship(order):
    time.sleep(0.2)
    redquake.record("done", order)


def work(env):
    huey.create_consumer().run()


jobs = redquake.worker_scenario(lambda env, job: ship(job), work, breaks="lost")
once = redquake.worker_scenario(lambda env, job: ship(job), work, promise="at-most-once")


def test_a_crash_loses_a_task():
    redquake.verify(jobs, seed=1, runs=8)
