"""The steps of a chaos story: a client's operation, a burst of load, or a fault.

Steps name hosts by role ("client-0", "server"), never by address, so any world can play them.
Saved stories hold these fields, so a new field needs a default that keeps their meaning.
"""

from typing import Annotated, Literal

import msgspec

MAX_STORY_MS = 3_600_000
MAX_DURATION_MS = 600_000
MAX_OPERATIONS = 200_000

Duration = Annotated[int, msgspec.Meta(ge=1, le=MAX_DURATION_MS)]
Seed = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
_Gap = Annotated[int, msgspec.Meta(ge=0, le=MAX_STORY_MS)]
_Count = Annotated[int, msgspec.Meta(ge=0, le=MAX_OPERATIONS)]


def client_name(client: int) -> str:
    return f"client-{client}"


class _Step(
    msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag_field="step"
):
    gap_ms: _Gap = 0  # since the step before it began

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)


class Operation(_Step, frozen=True, kw_only=True, tag="operation"):
    """A client starts an operation, once it has finished its earlier ones."""

    client: _Count
    do: str


class Burst(_Step, frozen=True, kw_only=True, tag="burst"):
    """Stands for `count` operations that `seed` picks, on average `spacing_ms` apart."""

    seed: Seed
    count: Annotated[int, msgspec.Meta(ge=1, le=MAX_OPERATIONS)]
    spacing_ms: _Gap


class Cue(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The moment that a fault waits for: a command on one of its host's connections."""

    when: Literal["before", "after"] = "before"  # the command is sent
    command: str | None = None  # its name; None is any command
    skip: _Count = 0  # how many such commands pass unharmed first


class _Fault(_Step, frozen=True, kw_only=True):
    host: str
    cue: Cue | None = None  # None strikes at once


class Pause(_Fault, frozen=True, kw_only=True, tag="pause"):
    """The host stops for a while, and time goes on."""

    duration_ms: Duration


class ClientCrash(_Fault, frozen=True, kw_only=True, tag="client-crash"):
    """The client ends for good, running no clean-up."""


class Partition(_Fault, frozen=True, kw_only=True, tag="partition"):
    """The host's links carry nothing. Held bytes arrive after healing."""

    duration_ms: Duration
    direction: Literal["both", "outbound", "inbound"] = "both"
    peers: tuple[str, ...] = ()  # the other ends; none means every host


class Reset(_Fault, frozen=True, kw_only=True, tag="reset"):
    """The cue's connection ends at once. Without a cue, all of the host's do."""


class Delay(_Fault, frozen=True, kw_only=True, tag="delay"):
    """The cue's command (before) or its reply (after) is late, with all that follows it."""

    cue: Cue = Cue()
    duration_ms: Duration
    split_at: _Count = 0  # this many bytes are on time


class DropReply(_Fault, frozen=True, kw_only=True, tag="drop-reply"):
    """The cue's command runs, and then its connection delivers nothing more."""

    cue: Cue = Cue()
    then: Literal["silence", "reset"] = "silence"


Fault = Pause | ClientCrash | Partition | Reset | Delay | DropReply
Step = Operation | Burst | Fault
