"""Clients that work on keys of several shards: on registers, and on lists under hash tags."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from redquake_chaos.actors.client import CommandError
from redquake_chaos.actors.env import Env
from redquake_chaos.scenarios.recipes import expiring_registers
from redquake_chaos.scenarios.workloads import BasicWorkload, Ending, Wording, name_of
from redquake_chaos.scenarios.workloads.list_append import (
    commands_for,
    steps_of,
    transaction_wording,
)
from redquake_checkers.keyspace import NO_EXPIRY, NO_KEY, WRONG_REPLY
from redquake_core.chaos import Settings
from redquake_core.history import Event
from redquake_reference.wire import Reply, Status

_ON_A_TAG = (
    "append X",
    "read X",
    "read Y",
    "append X and append Y",
    "read X and read Y",
    "append X and read Y",
    "append Y and read X",
)


class KeyspaceClient:
    """A reply of the wrong shape is recorded as such, since it may be meant for another client."""

    def __init__(self, env: Env) -> None:
        self._connection = env.primary()
        self._values = env.unique_values()
        self._asked: list[Any] = []

    def value_for(self, operation: str) -> object:
        verb, _, key = operation.partition(" ")
        if verb == "txn":
            self._asked = steps_of(operation, self._values)
        else:
            self._asked = [key, next(self._values) if verb == "write" else None]
        return self._asked

    async def perform(self, operation: str) -> object:
        if (verb := name_of(operation)) == "txn":
            return await self._transact(self._asked)
        key, value = self._asked
        if verb == "write":
            reply = await expiring_registers.write(self._connection, key, value)
            _expect(reply == b"OK", reply)
        elif verb == "read":
            reply = await expiring_registers.read(self._connection, key)
            value = None if reply is None else _number_in(reply)
        elif verb == "delete":
            reply = await expiring_registers.delete(self._connection, key)
            _expect(reply in (0, 1), reply)
        else:
            value = reply = await expiring_registers.time_to_live(self._connection, key)
            _expect(isinstance(reply, int), reply)
        return [key, value]

    async def _transact(self, steps: list[list[Any]]) -> object:
        replies: Any = await self._connection.transaction(*commands_for(steps))
        _expect(replies is not None and len(replies) == len(steps), replies)
        done = []
        for (verb, key, element), reply in zip(steps, replies, strict=True):
            _expect(isinstance(reply, list if verb == "r" else int), reply)
            done.append([verb, key, list(map(_number_in, reply)) if verb == "r" else element])
        return done


def _number_in(reply: Any) -> int:
    _expect(isinstance(reply, bytes) and reply.isdigit(), reply)
    return int(reply)


def _expect(fits: bool, reply: Reply) -> None:
    if not fits:
        shown = reply.decode("latin-1") if isinstance(reply, Status) else repr(reply)
        raise CommandError(f"{WRONG_REPLY}: {shown}")


@dataclass(frozen=True)
class KeyspaceWorkload(BasicWorkload):
    description: str
    registers: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()  # each has two lists, and a transaction stays under one
    # Deletes are few, as each excuses any read of nil that it overlaps.
    verbs: tuple[str, ...] = ("write", "write", "write", "read", "read", "read", "delete", "ttl")

    @cached_property
    def operations(self) -> tuple[str, ...]:
        on_registers = (f"{verb} {key}" for key in self.registers for verb in self.verbs)
        on_tags = (_transaction(steps, tag) for tag in self.tags for steps in _ON_A_TAG)
        return (*on_registers, *on_tags)

    @property
    def keys(self) -> tuple[str, ...]:
        return (*self.registers, *(f"{{{tag}}}{name}" for tag in self.tags for name in "xy"))

    def client(self, env: Env) -> KeyspaceClient:
        return KeyspaceClient(env)

    def final_read(self, settings: Settings) -> Iterable[tuple[int, str]]:
        operations = (
            *(f"read {key}" for key in self.registers),
            *(_transaction("read X and read Y", tag) for tag in self.tags),
            *(f"ttl {key}" for key in self.registers),
            self.operations[0],  # a write
        )
        return [(0, operation) for operation in operations]

    def wording(self, invoke: Event, completion: Event) -> Wording:
        if invoke.f == "txn":
            return transaction_wording(invoke, completion)
        key, value = completion.value
        if invoke.f == "write":
            start, noun = f"starts to write {value} to {key}", f"write of {value} to {key}"
            ending = Ending(
                f"writes {value} to {key}", f"hears that {value} is written", f"{key}={value}"
            )
        elif invoke.f == "delete":
            start, noun = f"starts to delete {key}", f"delete of {key}"
            ending = Ending(f"deletes {key}", f"hears that {key} is deleted", f"deleted {key}")
        elif invoke.f == "read":
            value = "nil" if value is None else value
            start, noun = f"starts to read {key}", f"read of {value} from {key}"
            found = f"reads {value} from {key}"
            ending = Ending(found, found, f"read {value}")
        else:
            fates = {NO_KEY: "does not exist", NO_EXPIRY: "never expires"}
            start, noun = f"starts to ask when {key} expires", f"TTL of {key}"
            found = f"finds that {key} {fates.get(value, f'expires in {value} s')}"
            ending = Ending(found, found, "ttl")
        return Wording(start, ending if completion.type == "ok" else None, noun)


def _transaction(steps: str, tag: str) -> str:
    return "txn " + steps.replace("X", f"{{{tag}}}x").replace("Y", f"{{{tag}}}y")
