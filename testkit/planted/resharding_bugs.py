"""Bugs to plant in the cluster, its client and the proxy, by the scenario that catches each."""

from dataclasses import replace
from typing import Any, cast

from redquake_reference.engine import ClusterEngine
from redquake_reference.engine.routing import Request, Routing
from redquake_reference.engine.transfer import Transfer
from redquake_reference.proxy.gate import Changes
from redquake_reference.proxy.move import Move
from redquake_reference.proxy.shard import Line
from redquake_reference.wire import Error
from testkit.planted.patching import Bugs

IN_THE_CLUSTER, IN_A_PROXY_MOVE, IN_THE_PROXY = Bugs(), Bugs(), Bugs()

BUGS_BY_SCENARIO = {
    "reshard-cluster": IN_THE_CLUSTER,
    "reshard-proxy-slots": IN_A_PROXY_MOVE,
    "txn-proxy": IN_THE_PROXY,
}


@IN_THE_CLUSTER.in_place_of(ClusterEngine, "_transaction_request")
def exec_accepted_after_the_slot_left(right: Any, engine: ClusterEngine, client: Any) -> Request:
    """Keys are checked as commands are queued, and not again."""
    return Request(keys=())


@IN_THE_CLUSTER.in_place_of(Routing, "refusal")
def ask_treated_as_moved(right: Any, routing: Any, request: Request, exists: Any) -> Any:
    """One ASK sends every later request to the target, which serves it as if the slot were its."""
    refusal = right(routing, replace(request, asking=True), exists)
    if refusal is not None and refusal.code == "ASK":
        return Error(refusal.message.replace("ASK", "MOVED"))
    return refusal


@IN_THE_CLUSTER.in_place_of(Routing, "refusal")
def split_keys_served(right: Any, routing: Any, request: Request, exists: Any) -> Any:
    """There is no TRYAGAIN when only some of a transaction's keys have moved."""
    refusal = right(routing, request, exists)
    return None if refusal is not None and refusal.code == "TRYAGAIN" else refusal


@IN_THE_CLUSTER.in_place_of(Transfer, "__init__")
def ttl_lost_in_migrate(right: Any, transfer: Transfer, *given: Any, **named: Any) -> None:
    right(transfer, *given, **named)
    for words in transfer.commands:
        if words[0] == b"RESTORE-ASKING":
            cast(list[bytes], words)[2] = b"0"


@IN_THE_CLUSTER.in_place_of(Transfer, "__init__")
def key_left_on_the_source(right: Any, transfer: Transfer, *given: Any, **named: Any) -> None:
    right(transfer, *given, keeps_keys=True)


@IN_A_PROXY_MOVE.in_place_of(Move, "restore_command")
def ttl_lost_in_a_proxy_move(right: Any, move: Move, key: bytes, payload: bytes, _: int) -> Any:
    return right(move, key, payload, -1)


@IN_A_PROXY_MOVE.in_place_of(Changes, "note")
def write_during_a_move_lost(right: Any, changes: Changes, relay: Any) -> None:
    pass


@IN_THE_PROXY.in_place_of(Line, "time_out")
def replies_crossed_after_a_timeout(right: Any, line: Any) -> None:
    """The connection is used again, while its late replies are still to come."""
    while line.link._calls:
        if not (call := line.link._calls.popleft()).done():
            call.set_result(Error(line.silence().message))
