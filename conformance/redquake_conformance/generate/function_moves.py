"""Moves that load libraries, call their functions, and carry them through a dump."""

from redquake_conformance.generate.composer import Composer, Steps
from redquake_conformance.generate.pools.functions import CALLING_LIBRARY, library
from redquake_conformance.story.steps import LAST_DUMP, Words, keys_of
from redquake_conformance.target.safety import CALLING_FUNCTIONS

LOAD_CALLERS = (b"FUNCTION", b"LOAD", b"REPLACE", CALLING_LIBRARY)

_LIST = (b"FUNCTION", b"LIST", b"WITHCODE")


def libraries(c: Composer) -> Steps:
    draw = c.draw
    syntaxes = [each for each in c.command_set.of("scripting") if each.name.startswith("F")]
    if not (syntaxes and c.command_set.has("FUNCTION LOAD")):
        return
    calls = [each for each in syntaxes if each.name.startswith("FCALL")] or syntaxes
    c.free_client()
    for _ in range(draw.between(3, 6)):
        # A load that fails must leave the libraries as they were.
        for fault_rate in (0, 0.7):
            replace = [b"REPLACE"] * draw.chance(0.7)
            yield c.step(b"FUNCTION", b"LOAD", *replace, library(draw, fault_rate))
        yield c.step(*_LIST)
        yield from (c.command(draw.pick(each)) for each in (calls, calls, syntaxes))
        if draw.chance(0.3):
            yield c.step(b"FUNCTION", b"DUMP")
        elif draw.chance(0.5):
            policy = draw.pick(((), (b"APPEND",), (b"REPLACE",), (b"FLUSH",)))
            yield c.step(b"FUNCTION", b"RESTORE", LAST_DUMP, *policy)
        yield c.step(*_LIST)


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


def via_function(c: Composer, words: Words) -> Words:
    if not words[1:] or keys_of(words) != [words[1]]:
        return words
    name = b"FCALL_RO" if c.draw.chance(0.2) else b"FCALL"
    return (name, c.draw.pick(CALLING_FUNCTIONS), b"1", words[1], words[0], *words[2:])
