"""The generators reach every command and option that each real server documents."""

from collections import defaultdict
from random import Random

import redis

from redquake_conformance.generate.draw import Draw
from redquake_conformance.generate.naming import draw_naming
from redquake_conformance.generate.syntax import SYNTAXES
from redquake_conformance.oracle.engine.model import Model
from redquake_conformance.target.safety import refusal
from redquake_conformance.target.target import Target
from redquake_worlds.external.address import Address
from testkit.versions import versions

# By command, or by command and option. An entry that no longer holds fails the test too.
NOT_SENT = {
    "MIGRATE": "it makes the target connect to another server; slot moves have their own",
    "PFDEBUG": "the server's own debugging",
    "PFSELFTEST": "the server's own debugging",
    "SCRIPT DEBUG YES": "it leaves RESP for the Lua debugger",
    "SCRIPT DEBUG SYNC": "it leaves RESP for the Lua debugger",
}
GROUPS_NOT_SENT = {
    "server": "they administer the server; only those on whole databases are sent",
    "cluster": "slot moves send those that bear on data",
    "module": "the model has no vector sets, JSON or search",
}


def documented(port):
    with redis.Redis("127.0.0.1", port, protocol=3, decode_responses=True) as client:
        client.response_callbacks.clear()
        docs = client.execute_command("COMMAND", "DOCS")
    for name, command in docs.items():
        for full_name, entry in (command.get("subcommands") or {name: command}).items():
            yield full_name.upper().replace("|", " "), entry["group"], set(tokens(entry))


def tokens(entry):
    for argument in entry.get("arguments", []):
        if "token" in argument:
            yield argument["token"].upper()
        yield from tokens(argument)


def words_drawn(profile, wanted):
    """Draws each command until it has shown the words that are wanted of it, or for long."""
    target = Target(Address.loopback(1), disposable=True, databases=[0, 1], profile=profile)
    model, drawn = Model(0, profile), defaultdict(set)
    syntaxes = [each for each in SYNTAXES if profile.is_among(each.versions)]
    for seed in range(1500):
        draw = Draw(Random(seed), model, b"", target.databases, draw_naming(Random(seed)))
        for syntax in syntaxes:
            command, _ = syntax.sample(draw)
            if refusal(command, target) is None:
                drawn[syntax.name].update(word.upper().decode("latin-1") for word in command)
        syntaxes = [
            each
            for each in syntaxes
            if not (drawn[each.name] and drawn[each.name] >= wanted.get(each.name, set()))
        ]
    return drawn


@versions("1.0")
def test_every_documented_command_and_option_is_drawn_and_may_be_sent(start_redis, profile):
    commands = list(documented(start_redis()))
    drawn = words_drawn(profile, {name: options for name, _, options in commands})
    missing = set()
    for name, group, options in commands:
        if drawn[name]:
            missing |= {f"{name} {option}" for option in options - drawn[name]}
        elif group not in GROUPS_NOT_SENT:
            missing.add(name.split()[0] if name.split()[0] in NOT_SENT else name)
    assert len(commands) > 300
    assert missing == set(NOT_SENT)
