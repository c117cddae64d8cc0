"""A queue's history, message by message.

    send m          (or `enqueue`) An `info` send may arrive or not.
    receive m       (or `dequeue`) The consumer has m in hand; nil if nothing came. Only an `ok`
                    receive delivers, so an `info` one excuses no loss.
    drain [m ...]   Receives all that is left, in this order, waiting for any redelivery.
    ack m, open     The consumer is done with m; the queue is set up. These are not judged.

A message is any value but nil. A map with an `id` is known by that alone.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import msgspec

from redquake_checkers.checker import Shape
from redquake_checkers.limits import Limits
from redquake_checkers.operations import Operation
from redquake_checkers.values import SEQUENCES, freeze, show

_SENDS = ("send", "enqueue")
_RECEIVES = ("receive", "dequeue")
NOT_JUDGED = ("ack", "open")

QUERIES = frozenset({*_RECEIVES, "drain"})
SHAPES: dict[str | None, Shape | None] = {
    **dict.fromkeys(_SENDS, Shape(lambda value: value is not None, "a message (nil is none)")),
    **dict.fromkeys((*_RECEIVES, *NOT_JUDGED)),
    "drain": Shape(
        lambda value: isinstance(value, SEQUENCES) and None not in value,
        "a list of messages (nil is none)",
    ),
}


class Message(msgspec.Struct, gc=False):
    """Both lists are in order of invocation."""

    id: Hashable
    sends: list[Operation]  # even those that failed
    deliveries: list[Operation]  # a drain is here once for each copy that it got

    def __str__(self) -> str:
        return f"message {show(self.id)}"


@dataclass(frozen=True)
class Mail:
    messages: dict[Hashable, Message]  # by id
    drains: list[Operation]  # those that succeeded
    cut_short: list[Operation]  # receives and drains whose outcome is unknown


def id_of(value: Any) -> Hashable:
    id = value.get("id") if type(value) is dict else None
    return freeze(value if id is None else id)


def follow_messages(operations: list[Operation], limits: Limits) -> Mail:
    mail = Mail({}, [], [])
    messages = mail.messages

    def message_in(value: Any) -> Message:
        if (message := messages.get(id := id_of(value))) is None:
            message = messages[id] = Message(id, [], [])
        return message

    for operation in limits.paced(operations):
        if operation.f in _SENDS:
            message_in(operation.value).sends.append(operation)
        elif operation.f in NOT_JUDGED or operation.type == "fail":
            continue
        elif operation.type == "info":
            mail.cut_short.append(operation)
        elif operation.f == "drain":
            mail.drains.append(operation)
            for value in limits.paced(operation.value):
                message_in(value).deliveries.append(operation)
        elif operation.value is not None:
            message_in(operation.value).deliveries.append(operation)
    return mail
