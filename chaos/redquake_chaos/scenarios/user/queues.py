"""`queue_scenario`: clients that send and receive through a user's own queue."""

import dataclasses
from functools import partial
from typing import Any, Unpack

from redquake_chaos.actors.python.client_env import ClientEnv
from redquake_chaos.actors.python.code import UserCode
from redquake_chaos.scenarios.claims import delivered
from redquake_chaos.scenarios.user.defining import Factory, Options, name_of_function, own_scenario
from redquake_chaos.scenarios.user.queue_ends import ActorConsumer, QueueAdapter
from redquake_chaos.scenarios.user.sources import OwnScenario
from redquake_chaos.scenarios.workloads.queues import QueueWorkload
from redquake_checkers.checking import settle_terms
from redquake_checkers.delivery.promises import Promise
from redquake_core.errors import UsageError

_QUIET_WITHOUT_A_LEASE_MS = 500


def queue_scenario(
    make_queue: Factory,
    *,
    promise: Promise = "at-least-once",
    ordered: bool = False,
    lease_s: float | None = None,
    **options: Unpack[Options],
) -> OwnScenario:
    """Claim that a queue delivers each message as promised.

    `make_queue(env)` gives each client's end of it: anything with `send(message)` and `receive()`,
    and perhaps `ack(message)`, plain or async. A message is a short string, and `receive` gives
    None if there is none. `lease_s` is the longest until one that is not acknowledged comes again.
    """
    settle_terms("delivery", {"promise": promise, "ordered": ordered})

    def workload(code: UserCode) -> QueueWorkload:
        adapted = dataclasses.replace(code, adapter=partial(_Queue, has_lease=lease_s is not None))
        return QueueWorkload(
            partial(_ActorQueue, adapted),
            f"the queue from {name_of_function(make_queue)}",
            quiet_ms=_QUIET_WITHOUT_A_LEASE_MS if lease_s is None else None,
        )

    claim = delivered(promise, ordered)
    return own_scenario(make_queue, workload, claim, lease_s=lease_s, **options)


class _Queue(QueueAdapter):
    def __init__(self, queue: Any, env: ClientEnv, has_lease: bool) -> None:
        super().__init__(queue, env)
        if self.acknowledges and not has_lease:
            raise UsageError(
                "this queue has an ack, so give lease_s=: "
                "the longest until a message that is not acknowledged comes again"
            )


class _ActorQueue(ActorConsumer):
    receive_leftover = ActorConsumer.receive

    async def send(self, message: int) -> None:
        await self.call("send", message)
