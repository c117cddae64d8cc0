"""Which write it was that left a key wrong."""

from collections.abc import Sequence

from redquake_conformance.oracle.compare import Mismatch
from redquake_conformance.oracle.difference import Aspect, Difference
from redquake_conformance.oracle.engine.readback import TTL
from redquake_conformance.replies import plain
from redquake_conformance.story.steps import Step, Words, keys_of, may_block, may_write, name_of
from redquake_reference.wire import Error
from redquake_worlds.external.connection import Broken

SHARES = Mismatch("state", "makes two keys share one value")


def blame_a_write(
    found: Difference, key: bytes, aspect: Aspect, writes: Sequence[Words], steps: Sequence[Step]
) -> None:
    found.aspect, found.ends_run = aspect, True
    found.culprit = next((write for write in reversed(writes) if key in write), writes[-1])
    found.guessed = sum(key in write for write in writes) > 1
    found.mismatch = Mismatch("state", f"leaves the wrong {aspect.name}")
    if aspect is TTL and not isinstance(found.actual, Broken | Error):
        wanted, given = plain(found.expected), plain(found.actual)  # type: ignore[arg-type]
        if given == -2:
            found.mismatch = Mismatch("state", "leaves the wrong value")
        elif -1 in (wanted, given):
            found.mismatch = Mismatch("state", "loses the TTL" if given == -1 else "keeps the TTL")
    if key not in found.culprit:
        written = set(keys_of(found.culprit))
        for step in reversed(steps):
            if _may_link(step.command, key, written):
                # A command that was waiting has only now had its effect.
                found.culprit = step.command
                found.mismatch = found.mismatch if may_block(step.command) else SHARES
                return


def _may_link(command: Words, key: bytes, others: set[bytes]) -> bool:
    """It names `key` and one of the others, and does more than read them."""
    if not (may_write(command) and key in command and others & set(command)):
        return False
    stores = name_of(command).endswith(("STORE", "BITOP"))
    changed = keys_of(command)[:1] if stores else command
    return key in changed or not others.isdisjoint(changed)
