"""Tries a mistake on everyday commands, so that luck does not decide how far it reaches."""

from redquake_conformance.oracle.difference import Difference
from redquake_conformance.oracle.lockstep.run import ReadBack
from redquake_conformance.story.steps import Step, about
from redquake_conformance.triage.causes import Cause
from redquake_conformance.triage.reproducer import Reproducer, Trial

# A step that makes a key, and commands to try on it.
_FAILING = {"SET @ a": ("LLEN @", "HLEN @", "SCARD @", "ZCARD @", "INCR @", "GET", "SET @")}
_REPLYING = {
    "SET @ a": ("GET @", "GETRANGE @ 0 0", "GETSET @ a", "MGET @", "ECHO a"),
    "RPUSH @ a": ("LINDEX @ 0", "LRANGE @ 0 0", "LPOP @"),
    "HSET @ a a": ("HGET @ a", "HVALS @"),
    "ZADD @ 1 a": ("ZSCORE @ a", "ZRANGE @ 0 0"),
}


def commands_that_share(found: Difference, reproducer: Reproducer) -> set[str]:
    """Only of a mistake in how errors or replies are written."""
    stories: list[tuple[str, tuple[str, ...]]]
    if Cause.of(found).is_in_error_handling:
        stories = [(maker, (line,)) for maker, lines in _FAILING.items() for line in lines]
    elif found.mismatch.severity == "type":
        stories = list(_REPLYING.items())
    else:
        return set()
    trial = Trial(ReadBack.NONE, reproducer.hasty)
    return {
        each.command
        for maker, lines in stories
        for each in reproducer.run([Step(0, about(b"k1", x)) for x in (maker, *lines)], trial)
        if each.mismatch == found.mismatch
    }
