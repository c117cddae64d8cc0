"""Celery runs a task twice if its countdown is longer than `visibility_timeout`."""

import os

from celery import Celery

import redquake

app = Celery(broker=os.getenv("REDIS_URL"), broker_transport_options={"visibility_timeout": 60})


@app.task(name="remind")
def remind(order):
    redquake.record("done", order)


def enqueue(env, job):
    remind.apply_async([job], countdown=120)


def work(env):
    app.worker_main(["worker", "--concurrency=1"])


once = redquake.worker_scenario(enqueue, work, promise="at-most-once", delay_s=120, breaks="any")


def test_a_long_countdown_runs_a_task_twice():
    redquake.verify(once, seed=1, runs=1)
