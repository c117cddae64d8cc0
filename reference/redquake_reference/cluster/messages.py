"""What nodes tell each other. Every message travels with its sender's card."""

from typing import Annotated

from msgspec import Meta, Struct, msgpack

from redquake_reference.cluster.slot_set import Spans

NodeId = Annotated[str, Meta(pattern=r"^[0-9a-f]{40}\Z")]
Count = Annotated[int, Meta(ge=0)]
Port = Annotated[int, Meta(ge=0, le=65535)]


class Contact(Struct, array_like=True):
    id: NodeId
    host: Annotated[str, Meta(pattern=r"(?a)^[\w.:%-]{0,255}\Z")]  # empty if it does not know
    port: Port
    bus_port: Port


class Card(Struct, array_like=True):
    """What a node says of itself. A replica gives its primary's epoch and slots."""

    contact: Contact
    life: bytes  # new at every start
    serial: Count  # two nodes have two links, so a card can overtake an older one
    primary_id: NodeId | None
    current_epoch: Count
    config_epoch: Count
    slots: Spans
    offset: Count


class _Message(Struct, array_like=True, tag=True):
    pass


class Heartbeat(_Message):
    contacts: list[Contact]
    suspects: list[str]


class Ping(Heartbeat):
    pass


class Meet(Ping):
    """The one message by which a stranger becomes a member."""


class Pong(Heartbeat):
    pass


class Fail(_Message):
    node_id: NodeId


class Update(_Message):
    """For a node whose claim is out of date: the claim that has beaten it."""

    owner_id: NodeId
    config_epoch: Count
    slots: Spans


class VoteRequest(_Message):
    epoch: Count
    is_manual: bool  # so its primary need not have failed


class Vote(_Message):
    epoch: Count


class PauseRequest(_Message):
    """From a replica that is to take over from a healthy primary."""


class Paused(_Message):
    """The card's offset is the last that the primary will write."""


class Publish(_Message):
    is_sharded: bool
    channel: bytes
    text: bytes


Message = Ping | Meet | Pong | Fail | Update | VoteRequest | Vote | PauseRequest | Paused | Publish
Letter = tuple[Card, Message]

decode_letter = msgpack.Decoder(Letter).decode
