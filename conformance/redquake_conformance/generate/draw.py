"""The source of a run's random choices. It can look at the model, to aim at what is there."""

from collections.abc import Sequence
from random import Random
from typing import TypeVar

from redquake_conformance.generate.naming import Naming
from redquake_conformance.oracle.engine.model import Model
from redquake_conformance.oracle.engine.view import KeyView, View
from redquake_reference.wire import Plain

T = TypeVar("T")


class Draw:
    """Each run has its own rates, since a bug that needs one thing often needs it many times."""

    def __init__(
        self, random: Random, model: Model, prefix: bytes, databases: list[int], naming: Naming
    ) -> None:
        self.random = random
        self.model = model
        self.view = View(model, prefix)
        self.prefix = prefix
        self.databases = databases
        self.client = 0
        self.edge_rate = self.pick((0.03, 0.1, 0.1, 0.25))  # values at a limit
        self.fault_rate = self.pick((0.0, 0.01, 0.03, 0.08))  # values and keys that are wrong
        self.option_rate = self.pick((0.25, 0.4, 0.6))
        self.big_rate = self.pick((0.0, 0.0, 0.15, 0.5))
        self.numbers_only = self.chance(0.15)  # for integer encodings, and for SORT
        self.loves_infinity = self.chance(0.15)  # it takes two to make a NaN
        self.keys, self.tag = naming
        self.favoured_key: bytes | None = None
        self.last_script: bytes | None = None
        self.new_command()

    def new_command(self) -> None:
        self.command_keys: list[bytes] = []
        self.group = b"g1"
        self.hits: list[int] = []  # how often the key holds each member that was drawn

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def pick(self, choices: Sequence[T]) -> T:
        return choices[int(self.random.random() * len(choices))]

    def between(self, low: int, high: int) -> int:
        return low + int(self.random.random() * (high - low + 1))

    def mix(self, usual: Sequence[T], edges: Sequence[T] = (), faults: Sequence[T] = ()) -> T:
        luck = self.random.random()
        if faults and luck < self.fault_rate:
            return self.pick(faults)
        return self.pick(edges if edges and luck > 1 - self.edge_rate else usual)

    @property
    def database(self) -> int:
        return self.view.database_of(self.client)

    def held(self, key: bytes) -> KeyView:
        return self.view.key(self.database, key)

    def deadline_ms(self, key: bytes) -> int | None:
        return self.model.deadline_ms(self.database, self.prefix + key)

    def has_ttl(self, key: bytes) -> bool:
        return self.deadline_ms(key) is not None

    def kind_of(self, key: bytes) -> str:
        return self.view.kind_of(self.database, key)

    def keys_holding(self, *kinds: str) -> list[bytes]:
        database = self.database
        return [key for key in self.keys if self.view.kind_of(database, key) in kinds]

    def key(self, *kinds: str) -> bytes:
        """Mostly a key that holds one of `kinds`; else a missing one, or any at all."""
        luck = self.random.random()
        if self.favoured_key and self.favoured_key not in self.command_keys and luck < 0.85:
            key = self.favoured_key
        elif not kinds or luck > 0.97 - self.fault_rate:
            key = self.pick(self.keys)
        else:
            fitting = self.keys_holding(*kinds) if luck < 0.8 else []
            key = self.pick(fitting or self.keys_holding("none", *kinds) or self.keys)
        self.command_keys.append(key)
        return key

    def peek(self, name: bytes, *words: bytes, key: bytes | None = None) -> list[Plain]:
        """A listing of the command's first key; empty if it holds another type."""
        if key is None and not self.command_keys:
            return []
        sent_key = self.prefix + (key or self.command_keys[0])
        reply = self.model.peek(self.database, *name.split(), sent_key, *words)
        return reply if isinstance(reply, list) else []

    def size_of(self, key: bytes) -> int:
        return self.held(key).size

    @property
    def size(self) -> int:
        """The length of what the command's first key holds."""
        return self.size_of(self.command_keys[0]) if self.command_keys else 0
