"""redis-cell 0.5 aborts its server when CL.THROTTLE meets a key that it did not write."""

from redquake_conformance.oracle.engine.model import Model
from redquake_conformance.story.steps import Step, Words, keys_of, may_write, name_of
from redquake_conformance.target.safety import THROTTLE, called_command

FOREIGN_KEY = "could bring CL.THROTTLE to a key that it did not write, so it needs --disposable"


def throttled_keys(command: Words) -> list[bytes]:
    command = called_command(command) or command
    return keys_of(command) if name_of(command) == THROTTLE else []


class ThrottleKeys:
    """Keeps the keys of CL.THROTTLE apart from those of other writes, in one run."""

    def __init__(self, model: Model, prefix: bytes, databases: list[int]) -> None:
        self._model = model
        self._prefix = prefix
        self._databases = databases
        self._foreign: set[bytes] = set()  # named by another write
        self._queued: dict[int, set[bytes]] = {}  # in each client's transaction

    def admit(self, step: Step) -> bool:
        """Whether it may be sent. For CL.THROTTLE, the model must have had every earlier step."""
        clients = self._model.clients
        for number in list(self._queued):
            if number not in clients or clients[number].transaction is None:
                del self._queued[number]
        if keys := throttled_keys(step.command):
            if not any(client.transaction or client.wait for client in clients.values()):
                self._foreign.difference_update(key for key in keys if self._is_absent(key))
            if not self._foreign.isdisjoint(keys):
                return False
            if self._model.client(step.client).transaction is not None:
                self._queued.setdefault(step.client, set()).update(keys)
        elif may_write(step.command):
            words = step.command[1:]  # a script may take a key from any of them
            others = (keys for number, keys in self._queued.items() if number != step.client)
            if any(not keys.isdisjoint(words) for keys in others):
                return False
            if name_of(step.command) not in ("DEL", "UNLINK"):
                self._foreign.update(words)
        return True

    def _is_absent(self, key: bytes) -> bool:
        return all(self._model.value(each, self._prefix + key) is None for each in self._databases)
