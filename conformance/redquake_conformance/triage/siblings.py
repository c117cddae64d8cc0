"""Tries a bug's story on kindred commands, which a server mostly serves with the same code.

So one fault is one finding, whichever of the commands a search happens to meet it in.
"""

from collections.abc import Iterator

from redquake_conformance.oracle.difference import Difference
from redquake_conformance.story.steps import Words, about, keys_of, may_block
from redquake_conformance.triage.causes import Case
from redquake_conformance.triage.reproducer import Reproducer
from redquake_conformance.triage.variations import run_variation
from redquake_worlds.external.connection import Broken

_TAKE_THE_SAME_ARGUMENTS = """
    INCR DECR; INCRBY DECRBY; GETRANGE SUBSTR; DEL UNLINK; RENAME RENAMENX; SORT SORT_RO
    TTL PTTL EXPIRETIME PEXPIRETIME; HTTL HPTTL HEXPIRETIME HPEXPIRETIME; HSET HMSET
    LPUSH RPUSH; LPUSHX RPUSHX; LPOP RPOP; BLPOP BRPOP; BZPOPMIN BZPOPMAX; ZPOPMIN ZPOPMAX
    SUNION SINTER SDIFF; SUNIONSTORE SINTERSTORE SDIFFSTORE; ZRANK ZREVRANK
    ZUNION ZINTER ZDIFF; ZUNIONSTORE ZINTERSTORE ZDIFFSTORE; BITFIELD BITFIELD_RO
    GEORADIUS GEORADIUS_RO; GEORADIUSBYMEMBER GEORADIUSBYMEMBER_RO; EVAL EVAL_RO; FCALL FCALL_RO
    SUBSCRIBE PSUBSCRIBE SSUBSCRIBE; UNSUBSCRIBE PUNSUBSCRIBE SUNSUBSCRIBE
    SETEX PSETEX; EXPIRE PEXPIRE EXPIREAT PEXPIREAT; HEXPIRE HPEXPIRE HEXPIREAT HPEXPIREAT
"""
_SIBLINGS = {
    name: [other for other in names if other != name]
    for line in _TAKE_THE_SAME_ARGUMENTS.encode().replace(b"\n", b";").split(b";")
    for names in [line.split()]
    for name in names
}
_IN_SECONDS = (b"SETEX", b"EXPIRE", b"EXPIREAT", b"HEXPIRE", b"HEXPIREAT")
_PLAINEST_WAITS = (
    *("BLPOP @ 10", "BRPOP @ 10", "BRPOPLPUSH @ @ 10", "BLMOVE @ @ LEFT LEFT 10"),
    *("BLMPOP 10 1 @ LEFT", "BZPOPMIN @ 10", "BZPOPMAX @ 10", "BZMPOP 10 1 @ MIN"),
)


def siblings_that_share(case: Case, reproducer: Reproducer) -> Iterator[Difference]:
    """Each goes wrong in the same story, and in the same way."""
    found = case.difference
    if isinstance(found.actual, Broken):  # each try would cost a timeout or a restart
        return
    for command in _siblings_of(found.culprit):
        story = [
            step._replace(command=command) if step.command == found.culprit else step
            for step in (*found.steps, *found.read)
        ]
        for other in run_variation(story, found, reproducer):
            is_alike = other.mismatch == found.mismatch and case.traits.allow(other)
            if other.culprit == command and is_alike:
                yield other
                break


def _siblings_of(command: Words) -> Iterator[Words]:
    name, *words = command
    for other in _SIBLINGS.get(name, ()):
        if words[1:] and name in _IN_SECONDS and words[1].isdigit():
            yield (other, words[0], words[1] + b"000", *words[2:])
        elif words[1:] and other in _IN_SECONDS and words[1][:-3].isdigit():
            yield (other, words[0], words[1][:-3], *words[2:])
        yield (other, *words)
    if may_block(command) and name.startswith(b"B"):
        waits = (about(key, line) for key in keys_of(command)[:1] for line in _PLAINEST_WAITS)
        yield from (wait for wait in waits if wait[0] != name)
