"""Celery's prefork worker. With `acks_late`, a dead worker's tasks go to the others."""

import os
import time

from celery import Celery

import redquake

app = Celery(broker=os.getenv("REDIS_URL"), broker_transport_options={"visibility_timeout": 5})


@app.task(name="ship", acks_late=True)
def ship(order):
    time.sleep(0.2)
    redquake.record("done", order)


def work(env):
    app.worker_main(["worker", "--concurrency=2"])


jobs = redquake.worker_scenario(lambda env, job: ship.delay(job), work, recovers_within_s=120)
once = redquake.worker_scenario(
    lambda env, job: ship.delay(job), work, promise="at-most-once", recovers_within_s=120
)


def test_no_task_is_lost():
    redquake.verify(jobs, seed=1, runs=2)
