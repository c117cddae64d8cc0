"""ActiveMQ's design: a store of jobs, each with a delay, a period, a repeat count or a cron line.

An index holds each job by the time of its next turn. The messages lie apart from it.
"""

import msgspec
from msgspec.json import decode, encode

from redquake_chaos.actors.client import CommandError
from redquake_chaos.scenarios.recipes.delay import DelayRecipe, Turn
from redquake_chaos.scenarios.recipes.delay_zset import claim_first_due
from redquake_chaos.scenarios.recipes.replies import number_in
from redquake_checkers.delays.schedule import Schedule

STORE = """
local index, messages = unpack(KEYS)
local name, message, due_ms, job = unpack(ARGV)
redis.call("HSET", messages, name, message)
redis.call("ZADD", index, due_ms, job)
"""
FINISH_A_TURN = """
local index, messages = unpack(KEYS)
local name, job, next_due_ms, next_job = unpack(ARGV)
if redis.call("ZREM", index, job) == 0 then return end
if next_job then redis.call("ZADD", index, next_due_ms, next_job)
else redis.call("HDEL", messages, name) end
"""


class Job(msgspec.Struct):
    name: str
    schedule: Schedule
    turn: int
    due_ms: int


class JobStore(DelayRecipe):
    """Sound, at least once: a turn that could not be delivered is still due."""

    async def send(self, message: int, schedule: Schedule) -> None:
        job = Job(f"job-{message}", schedule, 1, schedule.first_due_ms(self.now_ms()))
        await self.run(STORE, job.name, message, job.due_ms, encode(job))

    async def receive(self) -> int | Turn | None:
        if not isinstance(claimed := await claim_first_due(self), bytes):
            return None
        self.job = job = decode(claimed, type=Job)
        try:
            message = number_in(await self.redis("HGET", "messages", job.name))
        except CommandError:
            await self.redis("ZADD", self.key, "XX", self.next_try_ms(job), claimed)
            raise
        return Turn(message, job.turn) if message and job.schedule.recurs else message

    async def ack(self, message: int | Turn) -> None:
        job = self.job
        await self.run(FINISH_A_TURN, job.name, encode(job), *self.what_follows(job))

    def what_follows(self, job: Job) -> tuple[int | bytes, ...]:
        """A turn is timed from when the last was due, not from when it came, or it would drift."""
        if not job.schedule.has_turn(job.turn + 1):
            return ()
        due_ms = job.schedule.next_due_ms(job.due_ms)
        return due_ms, encode(Job(job.name, job.schedule, job.turn + 1, due_ms))

    def next_try_ms(self, job: Job) -> int:
        return job.due_ms

    async def run(self, script: str, *arguments: str | bytes | int) -> None:
        await self.redis("EVAL", script, 2, self.key, "messages", *arguments)


class StoresItAgain(JobStore):
    """Broken: a job whose delivery fails is stored like a new one, and waits its delay again."""

    def next_try_ms(self, job: Job) -> int:
        return job.schedule.first_due_ms(self.now_ms())
