"""Faults that are waiting for their command. Any world that can see commands can use this."""

from dataclasses import dataclass

from redquake_core.steps import DISK_SYNC, SHARED, ConnectionFault, Fault, Trigger, is_shared_call


@dataclass
class _Waiting:
    fault: Fault
    step: int | None
    command: str | None
    peer: str | None
    skips_left: int

    def is_for(self, command: str, sender: str, receiver: str) -> bool:
        takes_no_link = command == DISK_SYNC or receiver == SHARED
        if self.command != command and (self.command is not None or takes_no_link):
            return False
        if takes_no_link and isinstance(self.fault, ConnectionFault):
            return False
        ends = (sender, receiver)
        return self.fault.host in ends and (self.peer is None or self.peer in ends)


class Triggers:
    def __init__(self) -> None:
        self._waiting: list[_Waiting] = []

    def add(self, fault: Fault, trigger: Trigger, step: int | None) -> None:
        command = trigger.command
        if command and not is_shared_call(command):
            command = command.upper()
        self._waiting.append(_Waiting(fault, step, command, trigger.peer, trigger.skip))

    def clear(self) -> None:
        self._waiting.clear()

    def due(self, command: str, sender: str, receiver: str) -> list[tuple[Fault, int | None]]:
        """Take the faults whose trigger this command is, each with its step."""
        if not self._waiting:
            return []
        for waiting in self._waiting:
            if waiting.is_for(command, sender, receiver):
                waiting.skips_left -= 1
        due = [(waiting.fault, waiting.step) for waiting in self._waiting if waiting.skips_left < 0]
        self._waiting = [waiting for waiting in self._waiting if waiting.skips_left >= 0]
        return due
