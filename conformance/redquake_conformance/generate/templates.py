"""Stories that are written as text.

Semicolons part the steps. `2> +90 GET k1` is sent on connection 2, after a pause of 90 ms.
"""

import re

from redquake_conformance.generate.command_set import CommandSet
from redquake_conformance.story.bulk import step_of
from redquake_conformance.story.steps import LAST_DUMP, Step, Words, name_of
from redquake_conformance.target.safety import CALLING_SCRIPTS, refusal
from redquake_conformance.target.server_state import USERS
from redquake_conformance.target.target import Target

_STEP = re.compile(r"\s*(?:(\d+)> )?(?:\+(\d+) )?(.+)", re.DOTALL)


def steps_of(text: str, target: Target) -> list[Step]:
    meanings = {
        b"CALL": CALLING_SCRIPTS[0],
        b"DUMPED": LAST_DUMP,
        b"USER": USERS[0],
        b"DB1": b"%d" % target.databases[0],
        b"DB2": b"%d" % target.databases[-1],
    }
    parts = filter(None, map(_STEP.fullmatch, filter(str.strip, text.split(";"))))
    return [
        Step(int(client or 0), tuple(meanings.get(word, word) for word in words), int(gap_ms or 0))
        for client, gap_ms, line in (part.groups() for part in parts)
        for words in [step_of(line).command]
    ]


def can_send(command: Words, command_set: CommandSet) -> bool:
    """Whether the target has the command and its options, and the safety rules allow it."""
    name = name_of(command)
    words = {word.upper().decode("latin-1") for word in command[1:]}
    if command == (b"HELLO", b"3"):
        words.add("resp3")
    is_supported = command_set.has(name) and words.isdisjoint(command_set.lacking(name))
    return is_supported and refusal(command, command_set.target) is None
