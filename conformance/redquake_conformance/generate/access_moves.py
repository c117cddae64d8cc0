"""Moves in which one client sets the rules of a user, and another logs in and meets them."""

import re
from collections.abc import Sequence

from redquake_conformance.generate.command_set import MODULE_GROUPS
from redquake_conformance.generate.composer import Composer, Steps, together
from redquake_conformance.generate.function_moves import LOAD_CALLERS, via_function
from redquake_conformance.generate.grammar import Syntax
from redquake_conformance.generate.moves import via_script
from redquake_conformance.generate.pools.users import (
    FAULTY_RULES,
    PASSWORDS,
    category,
    login_rule,
    overlapping_rules,
    password,
    selector_rule,
)
from redquake_conformance.story.prefixing import OUR_NAME
from redquake_conformance.story.steps import PING, Setup, Step, Words, about
from redquake_conformance.target.server_state import USERS
from redquake_reference.engine import find_command
from redquake_reference.engine.acl.categories import categories_of
from redquake_reference.engine.acl.needs import Access, key_needs
from redquake_reference.engine.errors import full_name
from redquake_reference.engine.table import NO_KEYS

_USER = USERS[0]
_LIMITED = 8  # the client that logs in as it
_SIGILS = {Access.READ: b"%R~", Access.WRITE: b"%W~", Access.BOTH: b"~"}
# With these a script may declare any key, so it is the command inside that must be refused.
_MAY_RUN_SCRIPTS = b"(+eval +eval_ro +fcall +fcall_ro ~k*)"
_CHANNEL_RULES = (b"&ch1*", b"&ch2*", b"&ch*", b"&ch1", b"&ch?", b"(+@all &ch[23]*)")
_PROBES = (
    *("GET k1", "GET k2", "SET k1 a", "SET k2 a", "SET k3 a GET", "DEL k1 k2", "STRLEN k3"),
    *("OBJECT ENCODING k4", "OBJECT REFCOUNT k4", "XINFO STREAM k4", "XINFO GROUPS k4"),
    *("PUBLISH ch1 a", "PUBLISH ch2 a", "SPUBLISH ch1 a", "SORT k4 BY k*"),
)
_PUBLISHING_SCRIPT = (b"EVAL", b"return redis.call('PUBLISH', ARGV[1], 'a')", b"0", b"ch2")


def _set(c: Composer, *rules: bytes) -> Step:
    return Step(c.free_client(), (b"ACL", b"SETUSER", _USER, *rules))


def _log_in(c: Composer, *rules: bytes) -> Steps:
    yield Step(_LIMITED, (b"QUIT",))
    yield _set(c, b"reset", b"resetchannels", b"on", b">" + PASSWORDS[0], *rules)
    if c.draw.chance(0.3) and not c.command_set.lacking("HELLO"):
        protocol = c.draw.pick((b"2", b"3"))
        yield Step(_LIMITED, (b"HELLO", protocol, b"AUTH", _USER, PASSWORDS[0]))
    else:
        yield Step(_LIMITED, (b"AUTH", _USER, PASSWORDS[0]))


def _on_data(c: Composer) -> list[Syntax]:
    groups = [g for g in (*c.command_set.typed_groups, "generic") if g not in MODULE_GROUPS]
    return [syntax for group in groups for syntax in c.command_set.of(group)]


def _well_formed(c: Composer, syntax: Syntax) -> Words:
    """Of a command with a fault of its own, either error would do."""
    usual, c.draw.fault_rate = c.draw.fault_rate, 0
    words = c.command(syntax, c.prepared_key, setting="limited").command
    c.draw.fault_rate = usual
    return words


def _attempt(c: Composer, words: Words, change: Step) -> Steps:
    """Change the rules, and send the command by one of the routes that must check them."""
    draw, has = c.draw, c.command_set.has
    route = draw.between(0, 9)
    if route == 0 and has("MULTI", "EXEC"):  # the rules that count are those at EXEC
        yield _set(c, b"+@all", b"allkeys")
        yield from together(_LIMITED, [(b"MULTI",), words])
        yield from (change, Step(_LIMITED, (b"EXEC",)))
        return
    yield change
    if route == 1 and has("MULTI", "EXEC"):
        yield from together(_LIMITED, [(b"MULTI",), words, (b"EXEC",)])
    elif route == 2 and has("ACL DRYRUN"):
        yield Step(change.client, (b"ACL", b"DRYRUN", _USER, *words))
    elif route == 3 and has("EVAL"):
        yield Step(_LIMITED, via_script(c, words))
    elif route == 4 and has("FUNCTION LOAD", "FCALL"):
        yield Step(change.client, LOAD_CALLERS)
        yield Step(_LIMITED, via_function(c, words))
    else:
        yield Step(_LIMITED, words)


def key_access(c: Composer) -> Steps:
    """Each command in turn: without each access that it needs, and then with just those."""
    if not c.command_set.has("ACL SETUSER", "AUTH"):
        return
    yield from _log_in(c, b"+@all", _MAY_RUN_SCRIPTS if c.draw.chance(0.8) else b"allchannels")
    for _ in range(10):
        syntax = _next_to_limit(c)
        c.free_client()
        yield from c.prepare(syntax)
        words = _well_formed(c, syntax)
        for rules in _key_rules(c, words):
            yield from _attempt(c, words, _set(c, b"resetkeys", *rules))
    yield Step(c.free_client(), (b"ACL", b"LOG"))


def _next_to_limit(c: Composer) -> Syntax:
    waiting = c.command_set.to_limit
    if not waiting:
        others = (*c.command_set.of("transactions"), *c.command_set.of("scripting"))
        waiting += [*_on_data(c), *(e for e in others if e.entry.key_positions != NO_KEYS)]
        c.draw.random.shuffle(waiting)
    return waiting.pop() if waiting else c.command_set.ping


def _key_rules(c: Composer, words: Words) -> list[list[bytes]]:
    """Sets of rules that each fall short on one key, and last one that is just enough."""
    entry, enough = find_command(words), dict[bytes, Access]()
    for key, access in key_needs(entry, words) if entry else ():
        enough[key] = enough.get(key, Access.ANY) | access
    short = [
        {**dict.fromkeys(enough, Access.BOTH), key: Access.BOTH & ~taken}
        for key in dict.fromkeys([*enough][:1] + [*enough][-1:])
        for taken in [*enough[key]] or [Access.BOTH]
    ]
    least = {key: enough[key] or c.draw.pick((Access.READ, Access.WRITE)) for key in enough}
    return [
        [_SIGILS[access] + _pattern_for(key) for key, access in given.items() if access]
        + [b"%R~*"] * c.draw.chance(0.05)
        for given in (*short, least)
    ]


def _pattern_for(key: bytes) -> bytes:
    return re.sub(rb"[^\w:{}]", b"?", key)


def command_access(c: Composer) -> Steps:
    """Rules that name a command, its parent or its categories, in any order and any selector."""
    if not c.command_set.has("ACL SETUSER", "AUTH"):
        return
    draw = c.draw
    yield from _log_in(c, b"allkeys")
    for _ in range(draw.between(6, 14)):
        syntax = draw.pick(_on_data(c) or [c.command_set.ping])
        if draw.chance(0.2):
            syntax = draw.pick([each for each in _on_data(c) if " " in each.name] or [syntax])
        c.free_client()
        yield from c.prepare(syntax)
        words = _well_formed(c, syntax)
        rules = [draw.pick((b"+@all", b"-@all")), *_command_rules(c, syntax)]
        # A run sends a PING of its own before a wait, and a refusal of that would be logged.
        rules += (b"+multi", b"+exec", b"+eval", b"+fcall", b"+ping", b"clearselectors")
        if draw.chance(0.25):
            inner = b" ".join([*draw.pick(_key_rules(c, words)), *_command_rules(c, syntax)])
            rules.append(b"(%b)" % inner)
        yield from _attempt(c, words, _set(c, *rules))
    yield from together(c.free_client(), [(b"ACL", b"GETUSER", _USER), (b"ACL", b"LOG")])


def _command_rules(c: Composer, syntax: Syntax) -> Sequence[bytes]:
    draw, name = c.draw, full_name(syntax.name).encode()
    categories = categories_of(syntax.entry, draw.model.profile.release)
    names = [name, name.partition(b"|")[0], b"@" + category(draw)]
    names += [f"@{each}".encode() for each in categories]
    return [draw.pick((b"+", b"-")) + draw.pick(names) for _ in range(draw.between(1, 3))]


def rule_changes(c: Composer) -> Steps:
    """A random walk. After each change of rules, and each that fails, we try what they allow."""
    if not c.command_set.has("ACL SETUSER", "AUTH"):
        return
    draw = c.draw
    probes = [about(b"", line) for line in _PROBES]
    probes = [tuple(w + draw.tag * bool(OUR_NAME.match(w)) for w in words) for words in probes]
    probes += [_PUBLISHING_SCRIPT] * (not c.command_set.target.is_sharded)
    for _ in range(3):
        yield from _log_in(c, b"+@all", *draw.pick(((), (b"~*", b"&*"), (b"%R~k*", b"&ch1"))))
        for _ in range(5):
            rules = [selector_rule(draw) for _ in range(draw.between(1, 3))]
            if draw.chance(0.35):
                rules += overlapping_rules(draw)
            if draw.chance(0.25):
                rules = [b"(%b)" % b" ".join([draw.pick((b"+@all", b"+get +set")), *rules])]
            if draw.chance(0.3):
                rules.append(
                    draw.pick((b"clearselectors", login_rule(draw), draw.pick(FAULTY_RULES)))
                )
            yield _set(c, *rules)
            yield c.step(b"ACL", b"GETUSER", _USER)
            yield from (Setup(*step) for step in together(_LIMITED, probes))
        yield from together(c.free_client(), [(b"ACL", b"LOG"), (b"ACL", b"LIST")])


def channel_access(c: Composer) -> Steps:
    """A subscriber that loses a channel loses its connection."""
    draw, pubsub = c.draw, c.command_set.of("pubsub")
    syntaxes = [each for each in pubsub if each.name.endswith(("SUBSCRIBE", "PUBLISH"))]
    if not (syntaxes and c.command_set.has("ACL SETUSER", "AUTH")):
        return
    for _ in range(3):
        yield from _log_in(c, b"+@all", *draw.random.sample(_CHANNEL_RULES, 2))
        draw.client = _LIMITED
        yield from (c.step(*_well_formed(c, draw.pick(syntaxes))) for _ in range(5))
        if draw.chance(0.15):
            yield Step(c.free_client(), (b"ACL", b"DELUSER", _USER))
        else:
            yield _set(c, b"resetchannels", b"clearselectors", draw.pick(_CHANNEL_RULES))
        yield Step(_LIMITED, PING)
    yield Step(_LIMITED, (b"QUIT",))


def logins(c: Composer) -> Steps:
    """Passwords come and go, and so do users, between the other ACL commands."""
    draw = c.draw
    if c.command_set.has("ACL SETUSER", "AUTH"):
        yield from _log_in(c, b"+@all")
    for _ in range(draw.between(6, 14)):
        c.free_client()
        yield from (c.command(draw.pick(c.command_set.of("acl"))) for _ in range(2))
        yield _set(c, login_rule(draw))
        greeting = (
            (b"HELLO", b"2") if draw.chance(0.2) and not c.command_set.lacking("HELLO") else ()
        )
        yield Step(_LIMITED, (*greeting, b"AUTH", _USER, password(draw)))
        if draw.chance(0.1):
            yield Step(_LIMITED, (b"RESET",))
        yield Step(_LIMITED, (b"ACL", b"WHOAMI"))
