import os
import time

from celery import Celery

import redquake

app = Celery(broker=os.getenv("REDIS_URL"), broker_transport_options={"visibility_timeout": 5})


@app.task(name="ship", acks_late=True)
def ship(order):
    time.sleep(0.2)
    redquake.record("done", order)


def enqueue(env, job):
    ship.delay(job)


def work(env):
    app.worker_main(["--quiet", "worker", "--concurrency=2"])


jobs = redquake.worker_scenario(enqueue, work, recovers_within_s=120, faults=["graceful-stop"])
crash = redquake.worker_scenario(
    enqueue, work, recovers_within_s=120, workers=1, faults=["client-crash"]
)
once = redquake.worker_scenario(enqueue, work, recovers_within_s=120, promise="at-most-once")


def test_a_deploy_loses_no_task():
    redquake.verify(jobs, seed=1, runs=4)
