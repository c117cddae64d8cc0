"""Stories in a small notation: commands between semicolons, each perhaps after `CLIENT@NODE:`.

A step of a slot move is short for its command, as in `IMPORTING 0`, `STABLE` or `MIGRATE k1{a} 1`.
"""

import re

from redquake_conformance.story.slot_steps import Migrate, SetSlot, SlotState
from redquake_conformance.story.steps import Step
from redquake_reference.slots import key_slot
from redquake_reference.wire.inline import split_words

_STEP = re.compile(r"\s*(?:(\d*)(?:@(\d+))?:)?(.*)", re.DOTALL)


def words(line):
    return tuple(split_words(line.encode()))


def story(text):
    lines = map(_STEP.fullmatch, text.split(";"))
    return [
        Step(int(client or 0), _spelt_out(words(command)), node=node and int(node))
        for client, node, command in (line.groups() for line in lines)
    ]


def _spelt_out(command):
    if command[0] == b"MIGRATE":
        return Migrate(command[1], int(command[2])).command
    if state := SlotState.__members__.get(command[0].decode()):
        return SetSlot(key_slot(b"a"), state, *map(int, command[1:])).command
    return command
