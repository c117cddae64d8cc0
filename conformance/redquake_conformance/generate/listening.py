"""Moves in which a connection listens, for keyspace events or for invalidations."""

from collections.abc import Callable
from itertools import chain

from redquake_conformance.generate import moves
from redquake_conformance.generate.composer import Composer, Steps
from redquake_conformance.generate.grammar import Syntax
from redquake_conformance.generate.templates import can_send
from redquake_conformance.story.notices import LAST_ID, SET_CLASSES
from redquake_conformance.story.steps import PING, Setup, Step, Words, about, keys_of, may_block
from redquake_reference.engine import Flag
from redquake_reference.engine.notifications import USUAL_CLASSES
from redquake_reference.engine.tracking import BCAST, CHANNEL, NOLOOP, OPTIN, OPTOUT

_LISTENER, _TRACKER = 9, 10
_TRIES_FOR_AN_EFFECT = 3
_BACKGROUND_EXPIRY_MS = 130  # Redis looks for expired keys ten times a second
_COMMON_EVENTS = (b"del", b"expire", b"expired", b"set")


def events(c: Composer) -> Steps:
    """Each write takes turns until it has an effect, while a connection hears the events."""
    return _hearing(c, c.draw.between(10, 25), _rarer_causes(c, iter(())))


def expiry_events(c: Composer) -> Steps:
    return _hearing(c, 1, chain(_expiry(c, iter(()), 1), _rarer_causes(c, iter(()))))


def expiry_invalidations(c: Composer) -> Steps:
    if c.command_set.has("CLIENT TRACKING") and _is_calm(c):
        yield from _start_tracking(c)
        yield from _expiry(c, _tracked(c, (b"MGET", *c.draw.keys)), 0.7)


def background_expiry(c: Composer) -> Steps:
    """A key, a field and a whole hash expire with no command, and all listeners must be told."""
    if not _is_calm(c):
        return
    if _can_hear_events(c):
        yield from _hearing(c, 0, _left_to_expire(c))
    elif c.command_set.has("CLIENT TRACKING") and _has_resp3(c):
        yield from _left_to_expire(c)


def _left_to_expire(c: Composer) -> Steps:
    draw, lifetime_ms = c.draw, 2 * moves.short_lifetime_ms(c)
    client, (key, some, whole) = c.free_client(), draw.keys[:3]
    yield from c.fill(c.typed_group(), key)
    deadlines: list[Words] = [(b"PEXPIRE", key, b"%d" % lifetime_ms)]
    if c.command_set.has("HPEXPIRE"):
        yield from (Setup(client, about(each, "HSET @ a 1 b 2")) for each in (some, whole))
        deadlines += _field_deadlines(some, whole, lifetime_ms)
    if _has_resp3(c):
        for tracker, mode in ((_TRACKER, ""), (_TRACKER + 1, "BCAST PREFIX k")):
            if can_send(command := about(b"", f"CLIENT TRACKING ON {mode}"), c.command_set):
                yield from (Step(tracker, words) for words in ((b"HELLO", b"3"), command))
    yield from (Step(client, command) for command in deadlines)
    yield Step(_TRACKER, (b"MGET", *draw.keys))
    yield Step(client, PING, gap_ms=lifetime_ms + _BACKGROUND_EXPIRY_MS)


def _field_deadlines(some: bytes, whole: bytes, lifetime_ms: int) -> list[Words]:
    """Both hashes have the fields a and b. The first keeps one."""
    return [
        about(key, f"HPEXPIRE @ {lifetime_ms} FIELDS {fields}")
        for key, fields in ((some, "1 a"), (whole, "2 a b"))
    ]


def _can_hear_events(c: Composer) -> bool:
    return c.command_set.target.notifications.are_audible and c.command_set.has("PSUBSCRIBE")


def _hearing(c: Composer, writes: int, afterwards: Steps) -> Steps:
    draw, target = c.draw, c.command_set.target
    if not (_can_hear_events(c) and _is_calm(c)):
        return
    if sets := target.notifications.settable:
        yield Step(_LISTENER, (*SET_CLASSES, _classes(c, sets).encode()))
    if draw.chance(0.3) and _has_resp3(c):
        yield Step(_LISTENER, (b"HELLO", b"3"))
    yield Step(_LISTENER, (b"PSUBSCRIBE", b"__keyspace@*__:*"))
    database = draw.databases[0]
    if target.disposable:
        yield Step(_LISTENER, (b"PSUBSCRIBE", b"__keyevent@*__:*"))
    if draw.chance(0.2):
        of_key = b"__keyspace@%d__:%b" % (database, draw.pick(draw.keys))
        of_event = b"__keyevent@%d__:%b" % (database, draw.pick(_COMMON_EVENTS))
        yield Step(_LISTENER, (b"SUBSCRIBE", of_key, *[of_event] * target.disposable))
    hears_misses = "m" in draw.view.event_classes(_LISTENER)
    for _ in range(writes):
        yield from _until_it_changes(c, "heard", lambda write: by_any_route(c, write))
        if hears_misses or draw.chance(0.1):
            syntax = c.command_set.next_in_turn("heard", Flag.READ)
            if draw.chance(0.8):
                yield c.step(b"DEL", *draw.keys[: draw.between(1, len(draw.keys))])
            yield c.command(syntax, draw.keys[0], setting="heard")
    yield from afterwards
    yield Step(_LISTENER, (b"PUNSUBSCRIBE",))
    yield Step(_LISTENER, (b"UNSUBSCRIBE",))
    if sets:
        yield Step(_LISTENER, target.notifications.restoring)


def _classes(c: Composer, settable: str) -> str:
    draw = c.draw
    if draw.chance(0.25):  # an event in the wrong class shows only while some are off
        return "".join(each for each in settable if draw.chance(0.8 if each in "KE" else 0.5))
    unusual = "".join(each for each in settable if each in "noc" and draw.chance(0.7))
    misses = "m" if "m" in settable and draw.chance(0.3) else ""
    usual = "".join(each for each in settable if each in USUAL_CLASSES)
    channels = "".join(each for each in draw.pick(("K", "E", "KE", "KE")) if each in settable)
    return channels + usual.replace(USUAL_CLASSES, "A") + unusual + misses


def invalidations(c: Composer) -> Steps:
    """A connection tracks in some mode. Every read and every write takes its turn."""
    if not (c.command_set.has("CLIENT TRACKING") and _is_calm(c)):
        return
    for _ in range(3):
        yield from _track_in_one_mode(c)


def _track_in_one_mode(c: Composer) -> Steps:
    draw = c.draw
    yield from _start_tracking(c)
    for _ in range(draw.between(3, 6) if draw.view.is_tracking(_TRACKER) else 0):
        yield from _until_it_changes(c, "tracked", lambda write: _read_then(c, write))
        syntax = c.command_set.next_in_turn("tracked", Flag.READ)
        yield from c.prepare(syntax)
        read = c.command(syntax, c.prepared_key, setting="tracked")
        if keys := keys_of(read.command):
            yield from _tracked(c, read.command)
            yield from (c.step(b"SET", key, b"a") for key in dict.fromkeys(keys))
    if draw.chance(0.4):
        yield from _rarer_causes(c, _tracked(c, (b"MGET", *draw.keys)))
    yield from _stop_tracking(c)
    if c.command_set.has("QUIT"):
        yield from (Step(client, (b"QUIT",)) for client in (_TRACKER, _LISTENER))


def _start_tracking(c: Composer) -> Steps:
    draw, lacking = c.draw, c.command_set.lacking("CLIENT TRACKING")
    mode = draw.pick((None, None, BCAST, OPTIN, OPTOUT))
    words = [word for word in (mode, NOLOOP if draw.chance(0.4) else None) if word]
    words = [word for word in words if word.decode() not in lacking]
    is_of_every_key = c.command_set.target.disposable and draw.chance(0.2)
    if BCAST in words and "PREFIX" not in lacking and not is_of_every_key:
        prefixes = draw.pick(([b"k"], [b"k"], [b"k1"], [b"k1", b"k2"], [draw.pick(draw.keys)]))
        words += [word for prefix in prefixes for word in (b"PREFIX", prefix)]
    can_redirect = c.command_set.has("CLIENT ID", "SUBSCRIBE") and "REDIRECT" not in lacking
    redirects = can_redirect and (draw.chance(0.35) or not _has_resp3(c))
    if _has_resp3(c) and (not redirects or draw.chance(0.5)):
        yield Step(_TRACKER, (b"HELLO", b"3"))
    if redirects:
        yield Step(_LISTENER, (b"CLIENT", b"ID"))
        is_resp3 = _has_resp3(c) and draw.chance(0.3)
        yield Step(_LISTENER, (b"HELLO", b"3") if is_resp3 else (b"SUBSCRIBE", CHANNEL))
        words += [b"REDIRECT", LAST_ID]
    yield Step(_TRACKER, (b"CLIENT", b"TRACKING", b"ON", *words))


def _stop_tracking(c: Composer) -> Steps:
    draw, key = c.draw, c.draw.pick(c.draw.keys)
    writer = c.free_client()
    if draw.chance(0.3) and c.command_set.has("QUIT"):  # so that a redirect is broken
        yield from _tracked(c, (b"MGET", key))
        yield from (Step(_LISTENER, (b"QUIT",)), Step(writer, PING), c.step(b"SET", key, b"a"))
    yield from _tracked(c, (b"MGET", key))
    if draw.chance(0.2):
        yield Step(_TRACKER, (b"RESET",))
    if draw.view.is_tracking(_TRACKER):
        yield Step(_TRACKER, (b"CLIENT", b"TRACKING", b"OFF"))
    yield Step(writer, (b"SET", key, b"a"))
    if draw.view.is_subscribed(_LISTENER):
        yield Step(_LISTENER, (b"UNSUBSCRIBE",))


def _read_then(c: Composer, write: Step) -> Steps:
    read = (b"MGET", *(keys_of(write.command) or c.draw.keys))
    luck = c.draw.random.random()
    if luck < 0.1 and c.command_set.has("MULTI", "EXEC"):
        yield from _tracked(c, (b"MULTI",), read, write.command, (b"EXEC",))
        return
    if luck < 0.95:
        yield from _tracked(c, read)
    own_share = 0.7 if NOLOOP in c.draw.view.tracking_modes(_TRACKER) else 0.3
    if luck < own_share and not may_block(write.command):
        yield from by_any_route(c, write._replace(client=_TRACKER), usual_share=0.4)
    else:
        yield from by_any_route(c, write)


def _tracked(c: Composer, *commands: Words) -> Steps:
    modes = c.draw.view.tracking_modes(_TRACKER)
    if OPTIN in modes and c.draw.chance(0.75):
        yield Step(_TRACKER, (b"CLIENT", b"CACHING", b"YES"))
    elif OPTOUT in modes and c.draw.chance(0.3):
        yield Step(_TRACKER, (b"CLIENT", b"CACHING", b"NO"))
    if len(commands) == 1 and c.draw.chance(0.35):
        yield from by_any_route(c, Step(_TRACKER, commands[0]), usual_share=0)
    else:
        yield from (Step(_TRACKER, command) for command in commands)


def _until_it_changes(c: Composer, setting: str, send: Callable[[Step], Steps]) -> Steps:
    syntax = c.command_set.next_in_turn(setting, Flag.WRITE)
    for _ in range(_TRIES_FOR_AN_EFFECT):
        c.free_client()
        yield from c.prepare(syntax)
        if c.draw.chance(0.3):
            yield from _down_to_one_member(c, syntax)
        write, changes = c.command(syntax, c.prepared_key, setting=setting), c.draw.view.changes
        yield from send(write)
        if c.draw.view.changes != changes:
            if c.draw.chance(0.25):  # the second time, it often has nothing to do
                yield from send(write)
            return


def _down_to_one_member(c: Composer, syntax: Syntax | None) -> Steps:
    """So that the write may empty its key."""
    made = {
        "list": (b"RPUSH", b"a"),
        "set": (b"SADD", b"a"),
        "hash": (b"HSET", b"a", b"1"),
        "sorted-set": (b"ZADD", b"1", b"a"),
    }.get(syntax.entry.group if syntax else "")
    if made is not None:
        key = c.prepared_key = c.draw.pick(c.draw.keys)
        yield from (c.step(b"DEL", key), c.step(made[0], key, *made[1:]))


def by_any_route(c: Composer, step: Step, usual_share: float = 0.8) -> Steps:
    if c.draw.chance(usual_share):
        yield step
    elif c.draw.chance(0.5) and c.command_set.has("MULTI", "EXEC"):
        # What holds for a transaction's first command must hold for the next one too.
        queued = [*[PING] * c.draw.chance(0.6), step.command]
        yield from (Step(step.client, words) for words in ((b"MULTI",), *queued, (b"EXEC",)))
    else:
        yield step._replace(command=moves.via_script(c, step.command))


def _rarer_causes(c: Composer, reads: Steps) -> Steps:
    """Expiry, the pops of woken clients, other databases and flushes. `reads` come first."""
    draw = c.draw
    c.free_client()
    match draw.between(0, 6):
        case 0 | 1 | 4:
            yield from _expiry(c, reads, 0.6)
        case 2 if groups := {"list", "sorted-set", "stream"} & set(c.command_set.typed_groups):
            yield from reads
            yield from moves.block(c, draw.pick(sorted(groups)))
        case 3 if len(draw.databases) > 1:
            client, syntax = draw.client, c.any_syntax(writes=True)
            yield c.step(b"SELECT", b"%d" % draw.databases[1])
            yield from c.prepare(syntax)
            yield from reads
            yield c.command(syntax, c.prepared_key)
            yield Step(client, (b"SELECT", b"%d" % draw.databases[0]))
        case _ if c.command_set.target.disposable:
            yield from reads
            flush = (draw.pick((b"FLUSHALL", b"FLUSHDB")), *draw.pick(((), (b"ASYNC",))))
            is_own = draw.view.is_tracking(_TRACKER) and draw.chance(0.4)
            yield from by_any_route(c, Step(_TRACKER if is_own else draw.client, flush))
            yield c.step(b"SET", draw.pick(draw.keys), b"a")


def _expiry(c: Composer, reads: Steps, share_of_fields: float) -> Steps:
    draw, key = c.draw, c.draw.pick(c.draw.keys)
    lifetime_ms = moves.short_lifetime_ms(c) + 5
    if c.command_set.has("HPEXPIRE") and draw.chance(share_of_fields):
        some, whole = draw.random.sample(draw.keys, 2)
        lines = [(key, line) for key in (some, whole) for line in ("DEL @", "HSET @ a 1 b 2")]
        commands = [*(about(*each) for each in lines), *_field_deadlines(some, whole, lifetime_ms)]
        yield from (Setup(draw.client, command) for command in commands)
    else:
        yield from c.fill(c.typed_group(), key)
        yield c.step(b"PEXPIRE", key, b"%d" % lifetime_ms)
    yield from reads
    yield Step(draw.client, PING, gap_ms=lifetime_ms + draw.pick((5, 5, _BACKGROUND_EXPIRY_MS)))


def _has_resp3(c: Composer) -> bool:
    return c.command_set.has("HELLO") and "resp3" not in c.command_set.lacking("HELLO")


def _is_calm(c: Composer) -> bool:
    cluster = c.command_set.target.cluster
    return cluster is None or not cluster.has_borrowed
