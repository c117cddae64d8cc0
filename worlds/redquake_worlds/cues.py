"""Faults that are waiting for their command. Any world that can see commands can use this."""

from dataclasses import dataclass

from redquake_core.steps import Cue, Fault


@dataclass
class _Waiting:
    fault: Fault
    command: str | None
    skips_left: int


class Cues:
    def __init__(self) -> None:
        self._waiting: list[_Waiting] = []

    def add(self, fault: Fault, cue: Cue) -> None:
        self._waiting.append(_Waiting(fault, cue.command and cue.command.upper(), cue.skip))

    def clear(self) -> None:
        self._waiting.clear()

    def due(self, command: str, sender: str, receiver: str) -> list[Fault]:
        """Take the faults whose cue this command is."""
        if not self._waiting:
            return []
        for waiting in self._waiting:
            if waiting.command in (None, command) and waiting.fault.host in (sender, receiver):
                waiting.skips_left -= 1
        due = [waiting.fault for waiting in self._waiting if waiting.skips_left < 0]
        self._waiting = [waiting for waiting in self._waiting if waiting.skips_left >= 0]
        return due
