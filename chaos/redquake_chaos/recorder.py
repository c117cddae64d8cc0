"""Writes down what happens in one play of a story."""

from collections.abc import Callable
from dataclasses import dataclass, field

from redquake_core.history import NEMESIS, Event, EventType
from redquake_core.steps import ClientCrash
from redquake_worlds.world import Strike


@dataclass
class Recording:
    history: list[Event] = field(default_factory=list)
    # The rest is for telling the story. Checkers see only the history.
    lanes: dict[int | str, str] = field(default_factory=dict)  # the host of each process
    began: dict[Strike, Event] = field(default_factory=dict)
    ended: dict[Strike, Event] = field(default_factory=dict)
    commands: list[tuple[int, str, str]] = field(default_factory=list)  # next index, host, name


class Recorder:
    """A world's `Observer`."""

    def __init__(self, now_ns: Callable[[], int], on_client_crash: Callable[[str], None]) -> None:
        self.recording = Recording()
        self._history = self.recording.history
        self._now_ns = now_ns
        self._on_client_crash = on_client_crash

    def record(
        self, process: int | str, type: EventType, f: str, value: object, error: str | None = None
    ) -> Event:
        event = Event(len(self._history), self._now_ns(), process, type, f, value, error)
        self._history.append(event)
        return event

    def command_sent(self, host: str, command: str) -> None:
        self.recording.commands.append((len(self._history), host, command))

    def fault_began(self, strike: Strike) -> None:
        self.recording.began[strike] = self._record_fault(strike, "start")
        if isinstance(strike.fault, ClientCrash):
            self._on_client_crash(strike.host)

    def fault_ended(self, strike: Strike) -> None:
        self.recording.ended[strike] = self._record_fault(strike, "end")

    def _record_fault(self, strike: Strike, phase: str) -> Event:
        value = {"phase": phase, "host": strike.host}
        if strike.command is not None:
            value["command"] = strike.command
        return self.record(NEMESIS, "info", strike.fault.kind, value)
