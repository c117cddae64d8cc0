"""Queues, and pub/sub."""

from redquake_chaos.scenarios.claims import MOST_URGENT_FIRST, delivered
from redquake_chaos.scenarios.recipes.pubsub import PubSub
from redquake_chaos.scenarios.recipes.queue_ack import AcknowledgedList
from redquake_chaos.scenarios.recipes.queue_list import ListQueue
from redquake_chaos.scenarios.recipes.queue_priority import SortedSetQueue
from redquake_chaos.scenarios.recipes.queue_random_shards import RandomShards
from redquake_chaos.scenarios.recipes.queue_stream import StreamGroup
from redquake_chaos.scenarios.scenario import Scenario, Weakness
from redquake_chaos.scenarios.workloads.priority_queue import PriorityWorkload
from redquake_chaos.scenarios.workloads.queues import QueueWorkload
from redquake_worlds.systems import SINGLE
from redquake_worlds.systems.redis import SINGLE_ALWAYS
from redquake_worlds.systems.sharded import PROXY_RANDOM

_CRASHES_AND_CUTS = ("client-crash", "drop-reply", "reset", "crash", "partition")

SCENARIOS = (
    Scenario(
        "queue-list",
        SINGLE,
        QueueWorkload(ListQueue, "RPUSH and BLPOP", quiet_ms=0),
        faults=("client-crash", "drop-reply"),
        claim=delivered("at-least-once"),
        breaks=Weakness(
            "lost", "BLPOP deletes a message before its consumer has it, and nothing puts it back."
        ),
    ),
    Scenario(
        "queue-ack",
        SINGLE_ALWAYS,
        QueueWorkload(AcknowledgedList, "BLMOVE, acknowledge, reclaim"),
        faults=_CRASHES_AND_CUTS,
        claim=delivered("at-least-once"),
    ),
    Scenario(
        "queue-stream",
        SINGLE_ALWAYS,
        QueueWorkload(StreamGroup, "a consumer group, with XAUTOCLAIM"),
        faults=_CRASHES_AND_CUTS,
        claim=delivered("at-least-once"),
        opening=("open",),
    ),
    Scenario(
        "queue-priority",
        SINGLE,
        PriorityWorkload(SortedSetQueue, "ZADD and ZPOPMIN"),
        faults=("delay", "pause"),
        claim=MOST_URGENT_FIRST,
    ),
    Scenario(
        "queue-random-shards",
        PROXY_RANDOM,
        QueueWorkload(RandomShards, "RPUSH and LPOP, under short delays only", quiet_ms=0),
        faults=("delay",),
        claim=delivered("exactly-once"),
        longest_fault_ms=100,
    ),
    Scenario(
        "pubsub-disconnect",
        SINGLE,
        QueueWorkload(PubSub, "PUBLISH and SUBSCRIBE", quiet_ms=500, operations=("send",)),
        faults=("reset",),
        claim=delivered("at-least-once"),
        breaks=Weakness(
            "lost",
            "A documented limit: pub/sub delivers at most once, to those who are connected then.",
        ),
        opening=("open",),
    ),
)
