"""Transactions and registers."""

from redquake_chaos.scenarios.claims import (
    LINEARIZABLE_REGISTER,
    MONEY_IS_KEPT,
    STRICT_SERIALIZABLE,
)
from redquake_chaos.scenarios.recipes.list_append import in_a_pipeline, in_multi_exec
from redquake_chaos.scenarios.recipes.registers import ReplicaReads
from redquake_chaos.scenarios.recipes.transfers import CountingOnRollback, Unwatched, Watched
from redquake_chaos.scenarios.scenario import Scenario, Weakness
from redquake_chaos.scenarios.workloads.bank import BANKING, BankWorkload
from redquake_chaos.scenarios.workloads.list_append import ListAppendWorkload
from redquake_chaos.scenarios.workloads.registers import RegisterWorkload
from redquake_core.chaos import ANY_ANOMALY
from redquake_worlds.systems import SINGLE
from redquake_worlds.systems.redis import FAILOVER, REPLICATED, SINGLE_ALWAYS

LIST_APPEND = ListAppendWorkload(in_multi_exec, "list-append in MULTI/EXEC")

SCENARIOS = (
    Scenario(
        "txn-single",
        SINGLE_ALWAYS,
        LIST_APPEND,
        faults=("crash", "power-loss", "partition", "drop-reply"),
        claim=STRICT_SERIALIZABLE,
    ),
    Scenario(
        "txn-pipeline",
        SINGLE,
        ListAppendWorkload(in_a_pipeline, "list-append in a pipeline, no MULTI"),
        faults=("delay",),
        claim=STRICT_SERIALIZABLE,
        breaks=Weakness(
            ANY_ANOMALY, "When a pipeline arrives in parts, other clients' commands run between."
        ),
    ),
    Scenario(
        "txn-bank-watch",
        SINGLE,
        BankWorkload(Watched, "transfers under WATCH"),
        faults=("pause", "partition", "drop-reply"),
        claim=MONEY_IS_KEPT,
    ),
    Scenario(
        "txn-bank-unwatched",
        SINGLE,
        BankWorkload(Unwatched, "transfers without WATCH"),
        faults=("delay",),
        claim=MONEY_IS_KEPT,
        breaks=Weakness(
            ANY_ANOMALY, "A transfer writes balances that it read before another changed them."
        ),
    ),
    Scenario(
        "txn-no-rollback",
        SINGLE,
        BankWorkload(
            CountingOnRollback,
            "transfers in MULTI/EXEC, where one account may hold the wrong type",
            operations=(*BANKING, "convert c"),
        ),
        faults=(),
        claim=MONEY_IS_KEPT,
        breaks=Weakness(
            ANY_ANOMALY, "A documented limit: when a command fails in EXEC, the others still count."
        ),
    ),
    Scenario(
        "txn-failover",
        FAILOVER,
        LIST_APPEND,
        faults=("partition", "crash"),
        claim=STRICT_SERIALIZABLE,
        breaks=Weakness(
            ANY_ANOMALY,
            "A documented limit: a failover loses what the old primary acknowledged "
            "and had not passed on.",
        ),
    ),
    Scenario(
        "replica-read",
        REPLICATED,
        RegisterWorkload(ReplicaReads, "a register; reads from replicas"),
        faults=("delay", "partition"),
        claim=LINEARIZABLE_REGISTER,
        breaks=Weakness(
            "not-linearizable",
            "A documented limit: the primary acknowledges a write before its replicas have it.",
        ),
    ),
)
