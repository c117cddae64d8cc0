from redquake_reference.engine import errors
from redquake_reference.engine.context import Context
from redquake_reference.engine.help import add_help
from redquake_reference.engine.pubsub import Kind, in_any_order, matches, send_message
from redquake_reference.engine.table import ALL_KEYS, FIRST_KEY, NO_KEYS, Flag, Group
from redquake_reference.wire import Error, Push, Reply, Several, Unordered

command = Group("pubsub", NO_KEYS)

_PUBSUB = frozenset({Flag.PUBSUB})
_SUBSCRIBING = _PUBSUB | {Flag.NO_SCRIPT, Flag.WHILE_SUBSCRIBED}


def _named_kind(ctx: Context, verb: str) -> Kind:
    return Kind(ctx.command.name.removesuffix(verb).lower().encode())


def _confirmation(ctx: Context, kind: Kind, name: Reply) -> Push:
    counted = (Kind.SHARD,) if kind is Kind.SHARD else (Kind.CHANNEL, Kind.PATTERN)
    count = sum(len(ctx.client.subscriptions.get(each, ())) for each in counted)
    return Push([ctx.command.name.lower().encode(), name, count])


@command("SUBSCRIBE", -2, _SUBSCRIBING, since="2.0.0")
@command("PSUBSCRIBE", -2, _SUBSCRIBING, since="2.0.0")
@command("SSUBSCRIBE", -2, _SUBSCRIBING, ALL_KEYS, since="7.0.0")
def subscribe(ctx: Context, *names: bytes) -> Reply:
    kind = _named_kind(ctx, "SUBSCRIBE")
    if kind is Kind.SHARD and ctx.is_nested:
        raise Error("ERR SSUBSCRIBE isn't allowed for a DENY BLOCKING client")
    confirmations = Several()
    for name in names:
        ctx.engine.subscribers.add(kind, name, ctx.client)
        confirmations.append(_confirmation(ctx, kind, name))
    return confirmations


@command("UNSUBSCRIBE", -1, _SUBSCRIBING, since="2.0.0")
@command("PUNSUBSCRIBE", -1, _SUBSCRIBING, since="2.0.0")
@command("SUNSUBSCRIBE", -1, _SUBSCRIBING, ALL_KEYS, since="7.0.0")
def unsubscribe(ctx: Context, *names: bytes) -> Reply:
    kind = _named_kind(ctx, "UNSUBSCRIBE")
    every_name = {} if names else dict(ctx.client.subscriptions.get(kind, {}))
    confirmations = Several()
    for name in names or every_name:
        ctx.engine.subscribers.remove(kind, name, ctx.client)
        shown = name if names else in_any_order(name, every_name)
        confirmations.append(_confirmation(ctx, kind, shown))
    return confirmations or Several([_confirmation(ctx, kind, None)])


@command("PUBLISH", 3, _PUBSUB, since="2.0.0")
@command("SPUBLISH", 3, _PUBSUB, FIRST_KEY, since="7.0.0")
def publish(ctx: Context, channel: bytes, text: bytes) -> int:
    kind = _named_kind(ctx, "PUBLISH")
    ctx.engine.pass_on(ctx.db, kind, channel, text)
    return send_message(ctx.engine, kind, channel, text)


def _asked_kind(ctx: Context) -> Kind:
    return Kind.SHARD if "SHARD" in ctx.command.name else Kind.CHANNEL


@command("PUBSUB CHANNELS", -2, _PUBSUB, since="2.8.0")
@command("PUBSUB SHARDCHANNELS", -2, _PUBSUB, since="7.0.0")
def channels(ctx: Context, *patterns: bytes) -> Reply:
    if len(patterns) > 1:
        raise errors.wrong_subcommand_arity(ctx.arguments)
    names = ctx.engine.subscribers[_asked_kind(ctx)]
    return Unordered(name for name in names if not patterns or matches(patterns[0], name))


@command("PUBSUB NUMSUB", -2, _PUBSUB, since="2.8.0")
@command("PUBSUB SHARDNUMSUB", -2, _PUBSUB, since="7.0.0")
def numsub(ctx: Context, *names: bytes) -> Reply:
    listeners = ctx.engine.subscribers[_asked_kind(ctx)]
    return [item for name in names for item in (name, len(listeners.get(name, ())))]


@command("PUBSUB NUMPAT", 2, _PUBSUB, since="2.8.0")
def numpat(ctx: Context) -> int:
    return len(ctx.engine.subscribers[Kind.PATTERN])


add_help(command, "PUBSUB", since="6.2.0")
