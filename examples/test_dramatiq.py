"""Dramatiq gives a dead worker's messages to the others."""

import os
import time

from dramatiq import actor, cli, set_broker
from dramatiq.brokers.redis import RedisBroker

import redquake

timers = {"heartbeat_timeout": 5000, "maintenance_chance": 200_000}
set_broker(RedisBroker(url=os.getenv("REDIS_URL"), **timers))


@actor
def ship(order):
    time.sleep(0.2)
    redquake.record("done", order)


def work(env):
    cli.main(cli.make_argument_parser().parse_args([__name__, "--processes=1", "--threads=2"]))


jobs = redquake.worker_scenario(lambda env, job: ship.send(job), work)
once = redquake.worker_scenario(lambda env, job: ship.send(job), work, promise="at-most-once")


def test_no_message_is_lost():
    redquake.verify(jobs, seed=1, runs=4)
