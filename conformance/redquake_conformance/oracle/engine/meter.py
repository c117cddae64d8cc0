"""Runs each step on a model of its own before it is sent, to learn what memory it takes."""

from redquake_conformance.oracle.engine.model import Model
from redquake_conformance.story.slot_steps import slot_step
from redquake_conformance.story.steps import LAST_DUMP, Step, Words, keys_of, may_write, name_of
from redquake_conformance.target.target import Target
from redquake_reference.engine.values import Structure, Value
from redquake_reference.wire import Loose
from redquake_worlds.external.footprint import GROWTH, ITEM_BYTES, SCRIPT_BYTES, request_bytes

# A search is sure of this much for one run's keys and replies. It takes more only if there is room.
SEARCH_DATA_BYTES = 3_000_000

_DENSE_SKETCH_BYTES = 12_304
_STREAM_NODE_BYTES = 4096  # the least that a structure may be given
_COPIES = 2  # a key that is read back is also in a reply buffer


class Meter:
    def __init__(self, target: Target) -> None:
        self.model = Model(target.address.database, target.profile)
        self.peak_bytes = 0
        self._target = target
        self._sizes_bytes: dict[tuple[int, bytes], int] = {}
        self._walked_bytes: dict[tuple[int, bytes], int] = {}  # each size when it was last exact
        self._held_bytes = 0
        self._unread_bytes = 0  # requests and replies that may wait in the server's buffers
        self._dump = b""

    def add(self, step: Step) -> int:
        """By how much it raises `peak_bytes`."""
        client = self.model.client(step.client)
        if slot_step(step.command):
            return 0
        if client.wait is not None:  # on the target, its wait has ended by now
            self.model.time_out(step.client)
        command = tuple(self._dump if word == LAST_DUMP else word for word in step.command)
        name, scripts = name_of(command), len(self.model.engine.scripts)
        reply = self.model.predict(step.client, command, self._target.clock.now_ms()).reply
        reply = reply.reply if isinstance(reply, Loose) else reply
        if name == "DUMP" and isinstance(reply, bytes):
            self._dump = reply
        if len(self.model.engine.scripts) > scripts or "SUBSCRIBE" in name or name == "WATCH":
            self._held_bytes += SCRIPT_BYTES + request_bytes(command)
        if name == "EXEC" or name.startswith(("EVAL", "FCALL")):
            self._measure_all()
        elif may_write(command):
            self._measure(command)
        messages = [self.model.deliveries.popitem()[1] for _ in list(self.model.deliveries)]
        self._unread_bytes += _bytes_of([command, reply, messages])
        before_bytes = self.peak_bytes
        self.peak_bytes = max(before_bytes, _COPIES * self._held_bytes + self._unread_bytes)
        if not step.pipelined and client.transaction is None:
            self._unread_bytes = 0
        if client.closing:
            self.model.disconnect(step.client)
        return self.peak_bytes - before_bytes

    def _measure(self, command: Words) -> None:
        keys = keys_of(command)
        for database in self._target.databases or [self._target.address.database]:
            for key in keys:
                value = self.model.value(database, key)
                known_bytes = self._sizes_bytes.get((database, key), 0)
                size = known_bytes + request_bytes(command)
                # Walking a structure at each step would take quadratic time.
                if not (
                    isinstance(value, Structure)
                    and _only_adds_its_words(command)
                    and value.size_bytes() <= size < 2 * self._walked_bytes.get((database, key), 0)
                ):
                    size = self._walked_bytes[database, key] = _value_bytes(key, value)
                self._held_bytes += size - known_bytes
                self._sizes_bytes[database, key] = size

    def _measure_all(self) -> None:
        self._held_bytes -= sum(self._sizes_bytes.values())
        self._sizes_bytes = {
            (database.number, key): _value_bytes(key, value)
            for database in self.model.engine.databases
            for key, value in database.values.items()
        }
        self._held_bytes += sum(self._sizes_bytes.values())


def _only_adds_its_words(command: Words) -> bool:
    return len(keys_of(command)) == 1 and name_of(command) not in ("RESTORE", "MOVE")


def _value_bytes(key: bytes, value: Value | None) -> int:
    if value is None:
        return 0
    if isinstance(value, Structure):
        return _STREAM_NODE_BYTES + _bytes_of([key, value.pack()])
    dense = _DENSE_SKETCH_BYTES if value.startswith(b"HYLL") else 0
    return ITEM_BYTES + len(key) + GROWTH * max(len(value), dense)


def _bytes_of(item: object) -> int:
    if isinstance(item, Loose):
        return _bytes_of(item.reply)
    if isinstance(item, list | tuple):
        return sum(map(_bytes_of, item))
    return ITEM_BYTES + (len(item) * 3 // 2 if isinstance(item, bytes | bytearray) else 0)
