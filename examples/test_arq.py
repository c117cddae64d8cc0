"""arq keeps a job in its queue until it is done, so a crash only delays it."""

import asyncio

from arq import Worker, create_pool
from arq.connections import RedisSettings

import redquake


async def ship(context, order):
    await asyncio.sleep(0.2)
    redquake.record("done", order)


async def enqueue(env, job):
    async with await create_pool(RedisSettings(env.host, env.port)) as pool:
        await pool.enqueue_job("ship", job)


def work(env):
    Worker([ship], redis_settings=RedisSettings(env.host, env.port), job_timeout=10).run()


jobs = redquake.worker_scenario(enqueue, work)
once = redquake.worker_scenario(enqueue, work, promise="at-most-once")


def test_no_job_is_lost():
    redquake.verify(jobs, seed=1, runs=4)
