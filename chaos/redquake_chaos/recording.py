"""Writes down what happens in one run of a story."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from zlib import crc32

from redquake_core.history import EFFECT, ELECTED, NEMESIS, NODE_DIED, Event, EventType
from redquake_core.steps import OPERATOR, ClientCrash, GracefulStop
from redquake_worlds.resharding import Began, Ended, KeyMoved, KeyStranded, Milestone
from redquake_worlds.systems import System
from redquake_worlds.world import NodeState, Strike

CRASHED = "crashed"  # the error of an operation whose client did


def is_record(event: Event) -> bool:
    """The other effects are calls of the shared object."""
    return event.process == NEMESIS and event.f == EFFECT and "call" not in event.value


@dataclass
class Recording:
    system: System
    history: list[Event] = field(default_factory=list)
    # The rest is for telling the story. Checkers see only the history.
    lanes: dict[int | str, str] = field(default_factory=dict)  # the host of each process
    # By an event's index, the step that caused it: its position in the story's schedule. An
    # invocation, a fault's start and a resharding's have one, unless they are the scenario's own.
    steps: dict[int, int] = field(default_factory=dict)
    began: dict[Strike, Event] = field(default_factory=dict)
    ended: dict[Strike, Event] = field(default_factory=dict)
    elections: list[Event] = field(default_factory=list)  # first, who led at the start
    milestones: list[tuple[Event, Milestone]] = field(default_factory=list)  # the operator's
    # Each has the index of the next event, the sender, the receiver and the name.
    commands: list[tuple[int, str, str, str]] = field(default_factory=list)
    # For each of those, its time and a checksum of its first argument, which is a key as a rule.
    command_details: list[tuple[int, int]] = field(default_factory=list)
    # By position, those that a simulated client sent for no call, each with what sent it.
    background: dict[int, str] = field(default_factory=dict)
    syncs: list[tuple[int, str]] = field(default_factory=list)  # of disks: the time and the node
    steps_began_ns: int | None = None  # None if the scenario's opening failed
    steps_ns: list[int] = field(default_factory=list)  # when each step of the schedule was taken
    states: list[tuple[int, str, NodeState]] = field(default_factory=list)  # time, node, new state
    lines: frozenset[str] = frozenset()  # of a user's code that ran
    process_work: int = 0  # of simulated clients' processes, in turns
    shares_a_draw: bool = False  # its clients shared what a library drew as it was imported
    kinds_read: set[str] = field(default_factory=set)  # of records, by an invariant
    traceback: str | None = None  # of the first failure of a user's code
    missing_command: str | None = None  # the server's error, if the final read met one
    target: str = ""  # what real nodes said they were
    logs: dict[str, str] = field(default_factory=dict)  # of real nodes, and of clients

    @property
    def kinds_recorded(self) -> set[str]:
        return {event.value["kind"] for event in filter(is_record, self.history)}

    @property
    def later_elections(self) -> list[Event]:
        return self.elections[len(self.system.elected_roles) :]

    @property
    def faults(self) -> list[str]:
        """The kind of each that struck."""
        changes = [each.change for _, each in self.milestones if isinstance(each, Began)]
        reshards = ["reshard" for change in changes if change != "repair"]
        return [*(strike.fault.kind for strike in self.began), *reshards]

    @property
    def keys_moved_under_load(self) -> int:
        """In those changes during which some operation succeeded."""
        total = moved = began = 0
        for event, milestone in self.milestones:
            if isinstance(milestone, Began):
                moved, began = 0, event.index
            elif isinstance(milestone, KeyMoved | KeyStranded):
                moved += 1
            elif isinstance(milestone, Ended):
                total += moved * any(
                    each.type == "ok" for each in self.history[began : event.index]
                )
        return total


class Recorder:
    """A world's `Observer`."""

    now_ns: Callable[[], int]  # that world's clock, once there is one

    def __init__(
        self,
        system: System,
        *,
        on_client_crash: Callable[[str], None],
        on_election: Callable[[], None],
        on_graceful_stop: Callable[[str, int], None] = lambda host, grace_ms: None,
    ) -> None:
        self.recording = Recording(system)
        self.writers: dict[str, str] = {}  # by client, the background work that wrote last
        self._history = self.recording.history
        # All that the hosts named here have sent, each with the index of the next event.
        self.kept_commands: dict[str, list[tuple[int, bytes]]] = {}
        self._on_client_crash = on_client_crash
        self._on_graceful_stop = on_graceful_stop
        self._on_election = on_election

    def record(
        self, process: int | str, type: EventType, f: str, value: object, error: str | None = None
    ) -> Event:
        event = Event(len(self._history), self.now_ns(), process, type, f, value, error)
        self._history.append(event)
        return event

    def caused_by(self, event: Event, step: int | None) -> None:
        if step is not None:
            self.recording.steps[event.index] = step

    def command_sent(self, sender: str, receiver: str, command: str, data: bytes) -> None:
        if writer := self.writers.get(sender):
            self.recording.background[len(self.recording.commands)] = writer
        self.recording.commands.append((len(self._history), sender, receiver, command))
        first_argument = b"".join(data.split(b"\r\n", 5)[4:5])
        self.recording.command_details.append((self.now_ns(), crc32(first_argument)))
        if sender in self.kept_commands:
            self.kept_commands[sender].append((len(self._history), data))

    def disk_synced(self, node: str) -> None:
        self.recording.syncs.append((self.now_ns(), node))

    def step_taken(self) -> None:
        self.recording.steps_ns.append(self.now_ns())

    def node_changed(self, node: str, state: NodeState) -> None:
        self.recording.states.append((self.now_ns(), node, state))

    def fault_began(self, strike: Strike) -> None:
        self.recording.began[strike] = event = self._record_fault(strike, "start")
        self.caused_by(event, strike.step)
        for host in strike.fault.hosts:
            if isinstance(strike.fault, ClientCrash):
                self._on_client_crash(host)
            elif isinstance(strike.fault, GracefulStop):
                self._on_graceful_stop(host, strike.fault.grace_ms)

    def fault_ended(self, strike: Strike) -> None:
        self.recording.ended[strike] = self._record_fault(strike, "end")

    def elected(self, node: str) -> None:
        self.recording.elections.append(self.record(NEMESIS, "info", ELECTED, {"host": node}))
        self._on_election()

    def node_died(self, node: str, cause: str) -> None:
        self.record(NEMESIS, "info", NODE_DIED, {"host": node}, cause)

    def identified(self, target: str) -> None:
        self.recording.target = target

    def node_logged(self, node: str, log: str) -> None:
        self.recording.logs[node] = log

    def milestone(self, milestone: Milestone, step: int | None) -> None:
        phase = {Began: "start", Ended: "end"}.get(type(milestone), "stage")
        details = {"setback": milestone.error} if type(milestone) is Ended else asdict(milestone)
        value = {"phase": phase, "hosts": (OPERATOR,), **details}
        event = self.record(NEMESIS, "info", "reshard", value)
        self.caused_by(event, step)
        self.recording.milestones.append((event, milestone))

    def effect(self, client: str, kind: str, value: object) -> None:
        self.record(NEMESIS, "info", EFFECT, {"host": client, "kind": kind, "value": value})

    def shared_call(self, client: str, command: str, arguments: str, outcome: str) -> None:
        call = f"{command}({arguments}){outcome}"
        value = {"host": client, "kind": command, "value": None, "call": call}
        self.record(NEMESIS, "info", EFFECT, value)

    def client_failed(self, how: str, client: str, cause: str, traceback: str) -> None:
        """`how` is `CLIENT_ERROR` or `CLIENT_STUCK`. One failure tends to bring on more."""
        if self.recording.traceback is None:
            self.recording.traceback = traceback
            self.record(NEMESIS, "info", how, {"host": client}, cause)

    def _record_fault(self, strike: Strike, phase: str) -> Event:
        value: dict[str, object] = {"phase": phase, "hosts": strike.fault.hosts}
        if strike.command is not None:
            value["command"] = strike.command
        return self.record(NEMESIS, "info", strike.fault.kind, value)
