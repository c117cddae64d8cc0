"""Proxies and clusters, while keys move."""

from redquake_chaos.scenarios.scenario import Claim, Scenario, Weakness
from redquake_chaos.scenarios.workloads.keyspace import KeyspaceWorkload
from redquake_checkers.keyspace import check_keyspace, check_replies
from redquake_checkers.witness import NOT_LINEARIZABLE
from redquake_core.chaos import ANY_ANOMALY
from redquake_worlds.resharding import EITHER_METHOD, ReshardPolicy
from redquake_worlds.systems import sharded

# Under each placement these keys lie on every shard, and a fourth shard takes some of them.
REGISTERS = KeyspaceWorkload(
    "registers", registers=("red", "green", "blue", "gray", "pink", "amber")
)
ONE_REGISTER = KeyspaceWorkload(
    "one register, whose slot moves back and forth", registers=("red",), verbs=("write", "read")
)
TAGGED_LISTS = KeyspaceWorkload("list-append in MULTI/EXEC under hash tags", tags=("u", "v", "w"))
BOTH = KeyspaceWorkload(
    "registers, and list-append under hash tags",
    registers=("red", "green", "blue"),
    tags=("u", "w"),
)

_LINEARIZABLE = "linearizable: a read sees every write that finished before it began"
_SERIALIZABLE = "strict serializable: transactions take effect one at a time, each while it runs"
_NONE_LOST = (
    "registers are linearizable and keep their expiry, and transactions strict serializable"
)
_LINKS = "with delays and lost replies on clients' links only"

_REGISTERS_HOLD = Claim(_LINEARIZABLE, check_keyspace)
_NEW_SERVER_LIST = ReshardPolicy(REGISTERS.keys, changes=("add-shard", "remove-shard"))
_ATOMIC = ReshardPolicy(BOTH.keys, methods=("atomic",))

SCENARIOS = (
    Scenario(
        "txn-proxy",
        sharded.PROXY_FIXED,
        TAGGED_LISTS,
        faults=("partition", "delay", "drop-reply"),
        claim=Claim(_SERIALIZABLE, check_keyspace),
    ),
    Scenario(
        "reshard-cluster",
        sharded.CLUSTER_OF_THREE,
        BOTH,
        faults=("reshard", "delay", "drop-reply"),
        claim=Claim(f"while no slot moves twice, and {_LINKS}, {_NONE_LOST}", check_keyspace),
        reshard_policy=ReshardPolicy(BOTH.keys, slots_move_once=True, methods=EITHER_METHOD),
        client_links_only=True,
    ),
    Scenario(
        "reshard-cluster-stale-ask",
        sharded.CLUSTER_OF_TWO,
        ONE_REGISTER,
        faults=("reshard", "delay"),
        claim=Claim(f"with delays on clients' links only, {_LINEARIZABLE}", check_keyspace),
        breaks=Weakness(
            NOT_LINEARIZABLE,
            "ASKING does not say which move it is for. One that arrives late is honoured in a "
            "later move of the slot, by a node that does not have the key yet.",
        ),
        reshard_policy=ReshardPolicy(ONE_REGISTER.keys, changes=("move-slots",)),
        client_links_only=True,
    ),
    Scenario(
        "reshard-cluster-failover",
        sharded.CLUSTER_WITH_REPLICAS,
        BOTH,
        faults=("reshard", "partition", "crash"),
        claim=Claim(_NONE_LOST, check_keyspace),
        breaks=Weakness(
            ANY_ANOMALY,
            "A documented limit: a failover loses what the old primary acknowledged and had not "
            "passed on. Nor does a replica know that a slot was moving.",
        ),
        reshard_policy=ReshardPolicy(BOTH.keys, methods=EITHER_METHOD),
    ),
    Scenario(
        "reshard-cluster-atomic",
        sharded.REAL_CLUSTER,
        BOTH,
        faults=("reshard", "partition", "crash", "delay", "reset"),
        claim=Claim(
            f"while slots move atomically, and under faults of at most 3 s, {_NONE_LOST}",
            check_keyspace,
        ),
        longest_fault_ms=3000,  # a source that hears nothing takes writes again after 10 s
        reshard_policy=_ATOMIC,
    ),
    Scenario(
        "reshard-cluster-atomic-failover",
        sharded.REAL_CLUSTER_WITH_REPLICAS,
        BOTH,
        faults=("reshard", "partition", "crash"),
        claim=Claim(
            "a failover may lose writes, but no migration stays stuck, the nodes come to agree, "
            "and every key is served, with its expiry",
            check_replies,
        ),
        reshard_policy=_ATOMIC,
    ),
    Scenario(
        "reshard-proxy-slots",
        sharded.PROXY_SLOTS,
        REGISTERS,
        faults=("reshard", "delay", "drop-reply"),
        claim=Claim(f"{_LINKS}, registers are linearizable and keep their expiry", check_keyspace),
        reshard_policy=ReshardPolicy(REGISTERS.keys),
        client_links_only=True,
    ),
    Scenario(
        "reshard-proxy-modulo",
        sharded.PROXY_MODULO,
        REGISTERS,
        faults=("reshard",),
        claim=_REGISTERS_HOLD,
        breaks=Weakness(
            NOT_LINEARIZABLE,
            "A documented limit: with another number of shards most keys belong elsewhere, and "
            "nothing moves their values.",
        ),
        reshard_policy=_NEW_SERVER_LIST,
    ),
    Scenario(
        "reshard-proxy-ring",
        sharded.PROXY_RING,
        REGISTERS,
        faults=("reshard",),
        claim=_REGISTERS_HOLD,
        breaks=Weakness(
            NOT_LINEARIZABLE,
            "A documented limit: a shard that joins or leaves the ring takes or gives up its "
            "share of the keys, and nothing moves their values.",
        ),
        reshard_policy=_NEW_SERVER_LIST,
    ),
    Scenario(
        "proxy-eject",
        sharded.PROXY_EJECTING,
        REGISTERS,
        faults=("partition",),
        claim=_REGISTERS_HOLD,
        breaks=Weakness(
            NOT_LINEARIZABLE,
            "A documented limit: while a shard is ejected its keys are served by others, which "
            "do not have their values.",
        ),
    ),
)
