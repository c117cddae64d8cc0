"""Moves that load libraries, call their functions, and carry them through a dump."""

from redquake_conformance.generate.composer import Composer, Steps, together
from redquake_conformance.generate.moves import select_in_a_script
from redquake_conformance.generate.pools.functions import (
    CALLING_LIBRARY,
    NAMES,
    library,
    library_name,
)
from redquake_conformance.generate.pools.scripts import keys_and_arguments
from redquake_conformance.story.steps import LAST_DUMP, Words, about, keys_of
from redquake_conformance.target.safety import CALLING_FUNCTIONS, SELECTING_FUNCTION

LOAD_CALLERS = (b"FUNCTION", b"LOAD", b"REPLACE", CALLING_LIBRARY)

_LIST = (b"FUNCTION", b"LIST", b"WITHCODE")
# The last two must leave the libraries alone.
_REMOVALS = (
    *("FUNCTION DELETE @", "FUNCTION DELETE @", "FUNCTION FLUSH", "FUNCTION FLUSH ASYNC"),
    *("FLUSHALL", "SCRIPT FLUSH"),
)


def libraries(c: Composer) -> Steps:
    """A random walk. After each change, and each that fails, every function is called."""
    draw = c.draw
    syntaxes = [each for each in c.command_set.of("scripting") if each.name.startswith("F")]
    if not (syntaxes and c.command_set.has("FUNCTION LOAD")):
        return
    client = c.free_client()
    for _ in range(draw.between(10, 20)):
        yield c.step(*_change(c))
        calls = [
            (draw.pick((b"FCALL", b"FCALL", b"FCALL_RO")), name, *keys_and_arguments(draw))
            for name in NAMES
        ]
        yield from together(client, [_LIST, (b"FUNCTION", b"STATS"), *calls])
        if draw.chance(0.5):
            yield c.command(draw.pick(syntaxes))
        if draw.chance(0.25):
            yield c.step(b"FUNCTION", b"DUMP")


def _change(c: Composer) -> Words:
    draw, luck = c.draw, c.draw.random.random()
    if luck < 0.55:
        return (b"FUNCTION", b"LOAD", *[b"REPLACE"] * draw.chance(0.7), library(draw, 0.25))
    if luck < 0.8:
        policy = draw.pick(((), (b"APPEND",), (b"REPLACE",), (b"REPLACE",), (b"FLUSH",)))
        return (b"FUNCTION", b"RESTORE", LAST_DUMP if draw.chance(0.85) else b"x", *policy)
    return about(library_name(draw), draw.pick(_REMOVALS))


def calls(c: Composer) -> Steps:
    """Any command through a function."""
    if not c.command_set.has("FUNCTION LOAD", "FCALL"):
        return
    c.free_client()
    yield c.step(*LOAD_CALLERS)
    for _ in range(c.draw.between(6, 14)):
        syntax = c.any_syntax()
        yield from c.prepare(syntax)
        yield c.step(*via_function(c, c.command(syntax, c.prepared_key).command))
    yield from select_in_a_script(c, b"FCALL", SELECTING_FUNCTION)


def via_function(c: Composer, words: Words) -> Words:
    if not words[1:] or keys_of(words) != [words[1]]:
        return words
    name = b"FCALL_RO" if c.draw.chance(0.2) else b"FCALL"
    return (name, c.draw.pick(CALLING_FUNCTIONS), b"1", words[1], words[0], *words[2:])
