"""Which keyspace notifications a target has on, and which we may turn on."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from typing import TYPE_CHECKING

from redquake_conformance.replies import plain
from redquake_conformance.story.notices import SET_CLASSES
from redquake_conformance.story.steps import Words
from redquake_reference.engine.notifications import (
    CLASS_OF,
    SETTING,
    USUAL_CLASSES,
    classes_in,
    parse_classes,
)
from redquake_reference.wire import OK
from redquake_worlds.external.connection import Breakage, Broken
from redquake_worlds.external.naming import new_prefix

if TYPE_CHECKING:
    from redquake_conformance.target.target import Target


@dataclass(frozen=True)
class Notifications:
    classes: str | None = None  # as we found them; None if it does not tell
    settable: str = ""

    def can_set(self, word: bytes) -> bool:
        letters = word.decode("latin-1").replace("A", USUAL_CLASSES)
        return bool(self.settable) and set(letters).issubset(self.settable)

    @property
    def restoring(self) -> Words:
        return (*SET_CLASSES, (self.classes or "").encode())

    @property
    def are_audible(self) -> bool:
        """Whether we can have events on the channels of our own keys."""
        return bool(self.settable) or "K" in (self.classes or "")


def notifications_of(target: Target) -> Notifications:
    answers = target.ask_all(b"CONFIG", b"GET", SETTING)
    told = [None if isinstance(each, Breakage) else plain(each) for each in answers]
    match told[0]:
        case [_, bytes(word)] if told.count(told[0]) == len(told):
            text = word.decode("latin-1")
        case _:
            return Notifications()
    try:
        if "A" in text and ("K" in text or target.disposable):
            text += _hidden_classes(target, of_keys="K" in text)
        found = Notifications(parse_classes(text, target.profile))
    except (ValueError, Broken):  # it has classes that the model lacks, or no pub/sub
        return Notifications()
    if not target.disposable:
        return found
    try:
        letters = classes_in(target.profile)
        settable = [each for each in letters if target.ask(*SET_CLASSES, f"E{each}".encode()) == OK]
    finally:
        target.tidy([found.restoring])
    return Notifications(found.classes, "".join(settable))


def _hidden_classes(target: Target, *, of_keys: bool) -> str:
    """Beside A, CONFIG GET leaves out n, o and c. So we listen for them."""
    key, database = new_prefix() + b"k", target.address.database
    target.note([key], [database])
    with contextlib.closing(target.connect(key)) as connection:
        connection.call(b"PSUBSCRIBE", b"__keyspace@*__:" + key if of_keys else b"__keyevent@*")
        try:
            target.tidy([(b"SADD", key, b"a"), (b"SET", key, b"a")])
        finally:
            target.delete([key], [database])
        heard, message = "", plain(connection.call(b"PING"))
        while isinstance(message, list) and len(message) == 4:
            event = message[3] if of_keys else message[2].partition(b":")[2]
            heard += CLASS_OF.get(event, "")
            message = plain(connection.receive())
    return heard
