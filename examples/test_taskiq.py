"""taskiq on a stream claims a dead worker's task only when another task arrives."""

import asyncio
import os

from taskiq.api import run_receiver_task
from taskiq_redis import RedisStreamBroker

import redquake

broker = RedisStreamBroker(os.getenv("REDIS_URL", "redis://"), consumer_id="0", idle_timeout=5000)


@broker.task(task_name="ship")
async def ship(order):
    await asyncio.sleep(0.2)
    redquake.record("done", order)


async def work(env):
    await broker.startup()
    await run_receiver_task(broker)


jobs = redquake.worker_scenario(lambda env, job: ship.kiq(job), work, breaks="lost")
once = redquake.worker_scenario(lambda env, job: ship.kiq(job), work, promise="at-most-once")


def test_a_crash_strands_a_task():
    redquake.verify(jobs, seed=1, runs=8)
