"""The bundled cluster or proxy with one bug: `shard_bugs.py BUG --port N`.

Each bug wraps one function, and gets the real one and its arguments. The nodes are forked from this
process, so they all have it.
"""

import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from redquake.cli import app
from redquake_reference.engine.cluster_engine import ClusterEngine
from redquake_reference.engine.commands import migrate
from redquake_reference.engine.routing import Request, Routing
from redquake_reference.proxy import fan_out
from redquake_reference.proxy.router import Router
from redquake_reference.proxy.session import Session
from redquake_reference.slots import key_slot
from redquake_reference.wire import Error

Real = Callable[..., Any]
Plant = tuple[object, str, Real]


def recodes(old: str, new: str | None) -> Plant:
    """With None for `new`, the command is served."""

    def bug(real: Real, *arguments: Any) -> Any:
        refusal = real(*arguments)
        if refusal is None or refusal.code != old:
            return refusal
        return new and Error(refusal.message.replace(old, new))

    return Routing, "refusal", bug


def routes_as(change: Callable[[Request], Request]) -> Plant:
    return Routing, "refusal", lambda real, me, request, exists: real(me, change(request), exists)


def by_first_slot(request: Request) -> Request:
    slots = list(map(key_slot, request.keys))
    return replace(request, keys=request.keys[:1]) if len(set(slots)) > 1 else request


def asking_lasts(real: Real, engine: Any, client: Any, *arguments: Any) -> Any:
    asked, reply = client.asking, real(engine, client, *arguments)
    client.asking |= asked
    return reply


def asking_ends_at_multi(real: Real, engine: Any, client: Any, words: Any, now_ms: int) -> Any:
    reply = real(engine, client, words, now_ms)
    client.asking &= words[0].upper() != b"MULTI"
    return reply


def asks_for_itself(real: Real, routing: Any, *arguments: Any) -> Any:
    refusal = real(routing, *arguments)
    if refusal is None or refusal.code != "ASK":
        return refusal
    host, port = routing.me.address
    return Error(f"{refusal.message.rpartition(' ')[0]} {host}:{port}")


def without_ttl(real: Real, *arguments: Any) -> Any:
    name, key, _, *rest = real(*arguments)
    return [name, key, b"0", *rest]


def unseen_by_watch(real: Real, engine: Any, *arguments: Any) -> Any:
    intact = [client for client in engine.clients.values() if not client.watch_broken]
    real(engine, *arguments)
    for client in intact:
        client.watch_broken = False


async def half_renames(real: Real, session: Any, commands: Any, *rest: Any) -> Any:
    words, replies = commands[0], await real(session, commands, *rest)
    if words[0].upper() == b"RENAME" and "CROSSSLOT" in str(replies[0]):
        await real(session, type(commands)([[b"DEL", words[1]]]), *rest)
    return replies


async def shard_by_shard(real: Real, *arguments: Any, **options: Any) -> Any:
    shards, replies = await real(*arguments, **options)
    return sorted(shards, key=shards.index), replies


BUGS: dict[str, Plant] = {
    "cluster:exec-after-the-slot-left": (
        ClusterEngine,
        "_transaction_request",
        lambda real, *arguments: Request([]),
    ),
    "cluster:ask-for-moved": recodes("MOVED", "ASK"),
    "cluster:moved-for-ask": recodes("ASK", "MOVED"),
    "cluster:no-tryagain": recodes("TRYAGAIN", None),
    "cluster:no-crossslot": routes_as(by_first_slot),
    "cluster:imports-without-asking": routes_as(lambda request: replace(request, asking=True)),
    "cluster:asks-for-itself": (Routing, "refusal", asks_for_itself),
    "cluster:asking-lasts": (ClusterEngine, "execute", asking_lasts),
    "cluster:asking-ends-at-multi": (ClusterEngine, "execute", asking_ends_at_multi),
    "cluster:ttl-lost-in-a-move": (migrate, "_restore", without_ttl),
    "cluster:move-missed-by-watch": (ClusterEngine, "end_transfer", unseen_by_watch),
    "cluster:blocked-for-ever": (Routing, "refusal_of_wait", lambda real, *arguments: None),
    "proxy:rename-half-done": (Session, "serve", half_renames),
    "proxy:mget-shard-by-shard": (fan_out, "_fan_out", shard_by_shard),
    "proxy:all-on-the-first-shard": (
        Router,
        "locate_all",
        lambda real, router, keys: real(router, list(keys)[:1]),
    ),
}


if __name__ == "__main__":
    name, *options = sys.argv[1:]
    owner, attribute, bug = BUGS[name]
    real = getattr(owner, attribute)
    setattr(owner, attribute, lambda *arguments, **named: bug(real, *arguments, **named))
    system = name.partition(":")[0]
    app(["serve", system, *options, *(["--replicas", "0"] if system == "cluster" else [])])
