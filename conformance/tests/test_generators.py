"""The generators reach every command and option that real Redis documents."""

from collections import defaultdict
from random import Random

import redis

from redquake_conformance.generators.draw import Draw
from redquake_conformance.generators.naming import draw_naming
from redquake_conformance.generators.repertoire import GROUPS
from redquake_conformance.generators.syntax import SYNTAXES
from redquake_conformance.oracle.model import Model
from redquake_conformance.safety import refusal
from redquake_conformance.target.target import Target
from redquake_reference.engine.profiles import OLDEST
from redquake_worlds.external.address import Address

NOT_SENT = {
    "MIGRATE": "it makes the target connect to another server",
    "PFDEBUG": "Redis's own debugging",
    "PFSELFTEST": "Redis's own debugging",
    "SCRIPT DEBUG YES": "it leaves RESP for the Lua debugger",
    "SCRIPT DEBUG SYNC": "it leaves RESP for the Lua debugger",
}


def documented(port):
    with redis.Redis("127.0.0.1", port, protocol=3, decode_responses=True) as client:
        client.response_callbacks.clear()
        docs = client.execute_command("COMMAND", "DOCS")
    for name, command in docs.items():
        for full_name, entry in (command.get("subcommands") or {name: command}).items():
            if entry["group"] in set(GROUPS) - {"server"} and not name.startswith(
                ("fcall", "function")
            ):
                yield full_name.upper().replace("|", " "), set(tokens(entry))


def tokens(entry):
    for argument in entry.get("arguments", []):
        if "token" in argument:
            yield argument["token"]
        yield from tokens(argument)


def test_every_documented_command_and_option_is_drawn_and_may_be_sent(start_redis):
    target = Target(Address.loopback(1), disposable=True, databases=[0, 1])
    drawn = defaultdict(set)
    for seed in range(150):
        draw = Draw(
            Random(seed), Model(0, OLDEST), b"", target.databases, draw_naming(Random(seed))
        )
        for syntax in SYNTAXES:
            command, _ = syntax.sample(draw)
            if refusal(command, target) is None:
                drawn[syntax.name].update(word.upper().decode("latin-1") for word in command)

    missing = set()
    commands = dict(documented(start_redis()))
    for name, options in commands.items():
        missing |= (
            {f"{name} {option}" for option in options - drawn[name]} if drawn[name] else {name}
        )
    assert len(commands) > 200
    assert missing == set(NOT_SENT)
