"""Moves: the patterns of commands in which bugs hide. Uniform random commands miss most of them."""

import math

from redquake_conformance.generate.composer import Composer, Steps, together
from redquake_conformance.generate.draw import Draw
from redquake_conformance.generate.filling import EXTREME, filling_for
from redquake_conformance.generate.grammar import Syntax
from redquake_conformance.generate.pools.scripts import CANARY
from redquake_conformance.story.steps import (
    PING,
    REPLICA,
    Setup,
    Step,
    Words,
    keys_of,
    may_write,
)
from redquake_conformance.target.safety import CALLING_SCRIPTS, NO_SUCH_COMMAND, SELECTING_SCRIPT
from redquake_reference.engine import Flag

_SUBSCRIBERS = (5, 6)
_ODD_CONNECTION = 7
_SHORT_LIFETIME_MS = 25


def burst(c: Composer, group: str) -> Steps:
    """Commands of one group on a few keys, with some of other groups between them."""
    length = c.draw.between(15, 45) * min(c.command_set.hunger(group), 1.4) ** 3
    c.free_client()
    for _ in range(int(length) + 1):
        if c.draw.chance(0.25) or c.draw.view.is_blocked(c.draw.client):
            c.free_client()
        syntax = c.syntax(group) if c.draw.chance(0.93) else c.any_syntax()
        yield from c.prepare(syntax)
        step = c.command(syntax, c.prepared_key, rivals=_rivals(c, group))
        # Nothing has to be read back after a read, so it can share a write with what follows.
        yield step._replace(pipelined=not may_write(step.command))
        if not may_write(step.command):
            yield from _more_reads(c, syntax)
        elif c.draw.chance(0.06):  # the second time, it often has nothing to do
            yield step


def _more_reads(c: Composer, syntax: Syntax | None) -> Steps:
    if syntax is not None and Flag.READ in syntax.entry.flags:
        for _ in range(syntax.weight // 2):
            yield c.command(syntax, c.prepared_key)._replace(pipelined=True)


def sweep(c: Composer) -> Steps:
    """Every command of a group, on one key that is past some limit of size."""
    draw, group = c.draw, c.command_set.next_to_sweep()
    syntaxes = c.command_set.of(group)
    syntaxes = draw.random.sample(syntaxes, len(syntaxes))
    syntaxes.sort(key=lambda syntax: Flag.READ not in syntax.entry.flags)
    key, size = draw.pick(draw.keys), math.inf
    c.free_client()
    for syntax in syntaxes:
        if draw.size_of(key) <= size * 0.8:
            usual, draw.big_rate = draw.big_rate, EXTREME
            yield from c.fill(group, key)
            draw.big_rate, size = usual, draw.size_of(key)
        if Flag.READ in syntax.entry.flags:
            yield from (c.command(syntax, key)._replace(pipelined=True) for _ in range(2))
        elif filling_for(syntax) != "one score":
            yield c.command(syntax, key)


def _rivals(c: Composer, group: str) -> list[Syntax]:
    """Other commands, of which one may be rarer on the keys as they are."""
    drawn = filter(None, (c.syntax(group) for _ in range(3)))
    return [syntax for syntax in drawn if filling_for(syntax) != "one score"]


def _filled_key(c: Composer, group: str) -> Steps:
    c.free_client()
    c.prepared_key = c.draw.pick(c.draw.keys)
    yield from c.fill(group, c.prepared_key)


def copy_then_change(c: Composer) -> Steps:
    """Make one key from another, and then change each. The run reads both."""
    for _ in range(4):
        group = c.typed_group()
        storing = [
            syntax
            for syntax in c.command_set.of(c.draw.pick((group, "generic")))
            if Flag.WRITE in syntax.entry.flags and syntax.names_many_keys
        ]
        if not storing:
            continue
        yield from _filled_key(c, group)
        source = c.prepared_key
        if c.draw.chance(0.6):  # room for the new key
            yield Setup(c.draw.client, (b"DEL", *(key for key in c.draw.keys if key != source)))
        # Those with options are drawn twice, as an option often keeps them from doing anything.
        syntax = c.draw.pick([*storing, *(each for each in storing if each.options)])
        step = c.command(syntax, None if syntax.stores_in_first_key else source, setting="copying")
        yield step
        keys = [key for key in keys_of(step.command) if c.draw.kind_of(key) != "none"]
        for key in [*keys[:3]] * 2 if len(set(keys)) > 1 else ():
            yield c.command(c.any_syntax(c.group_for(key), writes=True), key)


def watch(c: Composer) -> Steps:
    """WATCH, then a command, and then EXEC. Each write takes turns until it has an effect."""
    if not c.command_set.has("WATCH", "MULTI", "EXEC"):
        return
    for _ in range(c.draw.between(4, 12)):
        syntax = (
            c.command_set.next_in_turn("watched", Flag.WRITE)
            if c.draw.chance(0.95)
            else c.any_syntax()
        )
        for _ in range(3):
            watcher = c.free_client()
            yield from c.prepare(syntax)
            yield from _watched(c, watcher, c.command(syntax, c.prepared_key, setting="watched"))
            broke = c.draw.view.has_broken_watch(watcher)
            inside = (b"SET", c.draw.pick(c.draw.keys), b"a") if c.draw.chance(0.1) else PING
            yield from together(watcher, [(b"MULTI",), inside, (b"EXEC",)])
            if broke:
                break


def _watched(c: Composer, watcher: int, write: Step) -> Steps:
    draw = c.draw
    if draw.chance(0.3):  # so that the second time it may change nothing
        yield write
    keys = keys_of(write.command) if draw.chance(0.97) else []
    also = [draw.pick(draw.keys)] if draw.chance(0.15) else []
    yield Step(watcher, (b"WATCH", *also, draw.pick(keys or draw.keys)), pipelined=True)
    writer = watcher if draw.chance(0.3) else c.free_client(besides=[watcher])
    yield from _while_watched(c, watcher, write._replace(client=writer))


def _while_watched(c: Composer, watcher: int, write: Step) -> list[Step]:
    def own(*command: bytes) -> Step:
        return Step(watcher, command)

    def other(*command: bytes) -> Step:
        return Step(write.client, command)

    rarer = (
        [write, own(b"UNWATCH")],
        [write, own(b"MULTI"), own(b"DISCARD")],
        [write, own(b"WATCH", c.draw.pick(c.draw.keys))],
        [other(b"MULTI"), write, other(b"EXEC")],
        [other(*via_script(c, write.command))],
        [other(*c.words(c.syntax("server")))],
    )
    return c.draw.pick(rarer) if c.draw.chance(0.2) else [write]


def transaction(c: Composer) -> Steps:
    """Any commands inside MULTI, while another client reads and writes."""
    if not c.command_set.has("MULTI", "EXEC"):
        return
    draw, group = c.draw, c.typed_group()
    for _ in range(draw.between(2, 5)):
        client = c.free_client()
        syntaxes = [c.any_syntax(group) for _ in range(draw.pick((0, 1, 1, 2, 3, 5)))]
        for syntax in syntaxes[:2]:
            yield from c.prepare(syntax)
        yield Step(client, (b"MULTI",))
        for syntax in syntaxes:
            draw.client = client
            odd = c.syntax(draw.pick(("transactions", "scripting")))
            words = c.words(
                odd if draw.chance(0.08) else syntax, rivals=_rivals(c, group), setting="in MULTI"
            )
            unknown = draw.chance(draw.fault_rate / 2)
            yield Step(client, (NO_SUCH_COMMAND,) if unknown else words, pipelined=draw.chance(0.7))
            if draw.chance(0.15):
                c.free_client(besides=[client])
                yield c.command(c.any_syntax(group))
        yield Step(client, (b"DISCARD",) if draw.chance(0.15) else (b"EXEC",))
        yield Step(client, c.words(c.syntax("transactions")) if draw.chance(0.2) else PING)
        if draw.view.is_in_transaction(client):
            yield Step(client, (b"EXEC",))


def block(c: Composer, group: str) -> Steps:
    """Clients wait for a key, in turn, and then something arrives in it by any route."""
    draw = c.draw
    blocking = [syntax for syntax in c.command_set.of(group) if Flag.BLOCKS in syntax.entry.flags]
    if not blocking:
        return
    key, feeder = draw.pick(draw.keys), c.free_client()
    yield Step(feeder, (b"DEL", key))
    if group == "stream":
        yield Step(feeder, (b"XGROUP", b"CREATE", key, b"g1", b"$", b"MKSTREAM"))
    waiters = range(len(c.clients), len(c.clients) + draw.pick((1, 2, 2)))
    for draw.client in waiters:
        if draw.chance(0.2):
            yield c.step(b"HELLO", b"3")
        tries = (c.words(draw.pick(blocking), key) for _ in range(8))
        words = next((w for w in tries if group != "stream" or b"BLOCK" in w), PING)
        yield c.step(*(with_short_timeout(words) if draw.chance(0.04) else words))
    for _ in range(4):
        if not any(draw.view.is_blocked(waiter) for waiter in waiters):
            return
        draw.client = feeder
        yield from _feed(c, group, key)


def with_short_timeout(words: Words) -> Words:
    if b"BLOCK" in words:
        at, timeout = words.index(b"BLOCK") + 1, b"20"
    else:
        at, timeout = 1 if words[0].upper().endswith(b"MPOP") else len(words) - 1, b"0.02"
    return (*words[:at], timeout, *words[at + 1 :])


def _feed(c: Composer, group: str, key: bytes) -> Steps:
    draw = c.draw
    push = {
        "list": (draw.pick((b"LPUSH", b"RPUSH")), key, *draw.pick(([b"a"], [b"a", b"b", b"c"]))),
        "sorted-set": (b"ZADD", key, *draw.pick(([b"1", b"a"], [b"2", b"a", b"1", b"b"]))),
        "stream": (b"XADD", key, b"*", b"f", b"a"),
    }[group]
    other = draw.pick(draw.keys)
    match draw.between(0, 7):
        case 0 if c.command_set.has("MULTI", "EXEC"):
            inside = (push, c.words(c.any_syntax(group, writes=True), key))
            yield from (c.step(*words) for words in ((b"MULTI",), *inside, (b"EXEC",)))
        case 1:
            yield c.step(*via_script(c, push))
        case 2:
            yield from c.fill(group, other)
            yield c.step(draw.pick((b"RENAME", b"COPY")), other, key)
        case 3 | 4:
            yield c.command(c.any_syntax(group, writes=True), key)
        case _:
            yield c.step(*push)


def expire(c: Composer) -> Steps:
    """Keys really expire, and then commands meet them."""
    draw = c.draw
    if not draw.chance(0.3):  # waiting is dear
        return
    client = c.free_client()
    groups = {key: c.typed_group() for key in draw.keys}
    for key, group in groups.items():
        yield from c.fill(group, key)
    lifetime_ms = short_lifetime_ms(c)
    for key in groups:
        yield c.step(*_short_life(draw, key, b"%d" % lifetime_ms))
    watches = draw.chance(0.3) and c.command_set.has("WATCH", "MULTI", "EXEC")
    key = draw.pick(draw.keys)
    if draw.chance(0.5):
        yield c.command(c.any_syntax(groups[key], writes=True), key)
    if watches:
        yield c.step(b"WATCH", draw.pick(draw.keys))
    yield Step(client, PING, gap_ms=lifetime_ms + 5)
    if watches:
        yield from (c.step(*words) for words in ((b"MULTI",), PING, (b"EXEC",)))
    for key, group in groups.items():
        yield c.command(c.any_syntax(group), key)


def short_lifetime_ms(c: Composer) -> int:
    return _SHORT_LIFETIME_MS + int(30 * c.command_set.target.clock.round_trip_ms)


def _short_life(draw: Draw, key: bytes, lifetime: bytes) -> Words:
    ways: list[Words] = [(b"PEXPIRE", key, lifetime)]
    if draw.kind_of(key) == "string":
        ways += [(b"PSETEX", key, lifetime, b"1"), (b"SET", key, b"1", b"PX", lifetime)]
    return draw.pick(ways)


def via_script(c: Composer, words: Words) -> Words:
    if keys_of(words) != [*words[1:2]] or not c.command_set.of("scripting") or not words[1:]:
        return words
    name = b"EVAL_RO" if c.draw.chance(0.1) and c.command_set.has("EVAL_RO") else b"EVAL"
    return (name, c.draw.pick(CALLING_SCRIPTS), b"1", words[1], words[0], *words[2:])


def scripts(c: Composer) -> Steps:
    """Scripts of our own, and any command through redis.call."""
    for _ in range(c.draw.between(8, 24)):
        c.free_client()
        if c.draw.chance(0.6):
            yield c.command(c.syntax("scripting"))._replace(pipelined=True)
            yield c.step(*CANARY)
        else:
            syntax = c.any_syntax()
            yield from c.prepare(syntax)
            yield c.step(*via_script(c, c.command(syntax, c.prepared_key).command))
    yield from select_in_a_script(c, b"EVAL", SELECTING_SCRIPT)


def select_in_a_script(c: Composer, *call: bytes) -> Steps:
    """The script's write goes to the database that it selects, and its caller's does not."""
    if (
        c.draw.databases[1:]
        and c.command_set.target.disposable
        and c.command_set.has("APPEND", "EXISTS")
    ):
        key = c.draw.key("string")
        yield c.step(*call, b"1", key, b"%d" % c.draw.databases[-1])
        yield c.step(b"EXISTS", key)
        yield c.step(b"APPEND", key, b"b")


def dump_and_restore(c: Composer) -> Steps:
    restoring = [syntax for syntax in c.command_set.of("generic") if syntax.name == "RESTORE"]
    if restoring:
        yield from _filled_key(c, c.typed_group())
        yield c.step(b"DUMP", c.prepared_key or b"k1")
        yield from (c.command(c.draw.pick(restoring)) for _ in range(3))


def change_database(c: Composer) -> Steps:
    """Keys, watches and waits belong to one database."""
    c.free_client()
    yield c.step(b"SELECT", b"%d" % c.draw.pick(c.draw.databases))
    yield from burst(c, "generic")
    if c.draw.chance(0.7):
        yield from (Step(client, (b"SELECT", b"%d" % c.draw.databases[0])) for client in c.clients)


def publish(c: Composer) -> Steps:
    draw, pubsub = c.draw, c.command_set.of("pubsub")
    subscribing = [syntax for syntax in pubsub if syntax.name.endswith("SUBSCRIBE")]
    asking = [syntax for syntax in pubsub if syntax not in subscribing]
    asking += [syntax for syntax in asking if syntax.name.endswith("PUBLISH")] * 3
    if draw.chance(0.4):
        yield Step(draw.pick(_SUBSCRIBERS), (b"HELLO", b"3"))
    for _ in range(draw.between(6, 24) if subscribing and asking else 0):
        draw.client = draw.pick(_SUBSCRIBERS)
        if draw.chance(0.4):
            yield c.command(draw.pick(subscribing))
        elif draw.chance(0.2):
            yield c.step(
                *draw.pick((PING, c.words(c.command_set.ping), (b"GET", b"k1"), (b"RESET",)))
            )
        else:
            if draw.chance(0.85):
                c.free_client()
            yield c.command(draw.pick(asking))


def connection(c: Composer) -> Steps:
    """On a connection of its own, which these commands may leave in any state."""
    draw = c.draw
    for _ in range(draw.between(10, 30)):
        draw.client = _ODD_CONNECTION
        yield c.command(c.syntax("connection") if draw.chance(0.8) else c.any_syntax())
        if draw.view.is_silent(_ODD_CONNECTION):
            yield from (c.step(*words) for words in (PING, PING, (b"CLIENT", b"REPLY", b"ON")))
    if draw.view.is_tracking(_ODD_CONNECTION):
        yield c.step(b"CLIENT", b"TRACKING", b"OFF")


def reload_from_log(c: Composer) -> Steps:
    """The run then reads every key."""
    for key in c.draw.keys_holding("none"):
        yield from c.fill(c.typed_group(), key)
    yield Step(c.free_client(), next(c.command_set.recoveries))


def compare_replica(c: Composer) -> Steps:
    draw, target = c.draw, c.command_set.target
    draw.client = REPLICA
    reads = [read for key in draw.keys for read in draw.view.reads_of(draw.database, key, target)]
    yield from together(REPLICA, reads)
