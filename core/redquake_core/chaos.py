"""The records of a chaos run."""

from typing import Annotated, Literal

import msgspec
from msgspec import field

from redquake_core.check import CheckFinding
from redquake_core.history import CLIENT_ERROR, CLIENT_STUCK, NO_PROGRESS, NODE_DIED
from redquake_core.steps import Duration, Seed, Step
from redquake_core.verdict import EXIT_EXPECTED, EXIT_FINDING, EXIT_UNKNOWN, BaseResult

MAX_STEPS = 10_000
USUAL_LATENCY_US = 500
ANY_ANOMALY = "any"
OR = " or "
NEVER_EXPECTED = frozenset({NODE_DIED, NO_PROGRESS, CLIENT_ERROR, CLIENT_STUCK})
EVERY_LANE = ""

MomentKind = Literal["operation", "fault", "election", "note", "culprit"]
SpanKind = Literal["operation", "fault", "hold", "office"]


def is_of_kind(anomaly: str, kind: str) -> bool:
    """`kind` is an anomaly, several joined by `OR`, or `ANY_ANOMALY` for any breach of a claim."""
    return anomaly in kind.split(OR) or (kind == ANY_ANOMALY and anomaly not in NEVER_EXPECTED)


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    clients: Annotated[int, msgspec.Meta(ge=1, le=100)] = 3
    lease_ms: Duration = 2000
    timeout_ms: Duration = 5000  # how long a client waits for a connection or a reply
    nodes: int | None = None  # for a system that comes in several sizes; None is the first


class ChaosStory(
    msgspec.Struct,
    frozen=True,
    kw_only=True,
    forbid_unknown_fields=True,
    tag_field="kind",
    tag="chaos",
):
    scenario: str
    seed: Seed  # of the network's latencies and the hosts' randomness
    latency_us: Annotated[int, msgspec.Meta(ge=0, le=1_000_000)] = USUAL_LATENCY_US  # one way
    profile: str = ""  # the version of bundled nodes, such as "redis-8.6.2"; empty is the world's
    settings: Settings = Settings()
    steps: Annotated[tuple[Step, ...], msgspec.Meta(max_length=MAX_STEPS)]


class Moment(msgspec.Struct, kw_only=True):
    """One numbered sentence of a story as it is told, and its mark on the timeline."""

    time_ms: float
    lane: str  # a host, or `EVERY_LANE`
    kind: MomentKind
    label: str
    sentence: str
    operation: int | None = None  # the index in the history at which its operation was invoked
    reaches: list[str] = field(default_factory=list)  # the nodes that its commands went to


class Span(msgspec.Struct, kw_only=True):
    """A stretch of one lane, between two moments given by their positions."""

    lane: str
    kind: SpanKind
    first: int
    last: int | None  # None if it goes on past the last moment


class Timeline(msgspec.Struct, kw_only=True):
    lanes: list[str]
    moments: list[Moment]
    spans: list[Span]
    elected_role: str | None = field(default=None, name="office")  # "primary" or "leader"
    moments_left_out: int = 0  # a long story is told from shortly before it goes wrong


class Resharding(msgspec.Struct, kw_only=True):
    """Where a fixed set of keys lay before a story's resharding, and after it."""

    change: str  # such as "from 3 shards to 4"
    keys_before: dict[str, int]  # by shard
    keys_after: dict[str, int]  # those that can still be read
    share_moved: float  # read from another shard than before
    share_lost: float


class Hop(msgspec.Struct, kw_only=True):
    time_ms: float
    lane: str
    what: str  # such as "sent", "received" or "acknowledged"


class MessageTrace(msgspec.Struct, kw_only=True):
    """One delayed message, from its send to its acknowledgement."""

    message: str
    due_ms: float
    lateness_ms: float | None  # of its first delivery; None if it never came
    hops: list[Hop]


class Evidence(msgspec.Struct, kw_only=True, omit_defaults=True):
    """What one run story leaves for the report, beside its history."""

    processes: dict[str, list[int | str]] = field(default_factory=dict)  # the history's, by host
    elected_role: str | None = field(default=None, name="office")  # "primary" or "leader"
    candidates: list[list[str]] = field(default_factory=list)  # the nodes, for each such role
    logs: dict[str, str] = field(default_factory=dict)  # the end of each real node's
    resharding: Resharding | None = None
    messages: list[MessageTrace] = field(default_factory=list)
    traceback: str | None = None  # of an error in the user's code


class ChaosFinding(msgspec.Struct, kw_only=True):
    anomaly: str
    explanation: list[str]
    steps: list[Step]
    timing_dependent: bool  # it does not fail under every other seed and latency tried
    story: str
    history: str
    timeline: Timeline
    witness: CheckFinding | None = None  # the checker's own proof, with any cycle
    evidence: Evidence = field(default_factory=Evidence)


class SweptPoint(msgspec.Struct, kw_only=True):
    """The single faults of one kind, at the points that share a name."""

    point: str  # such as "client sends DEL in release"
    fault: str
    tried: int
    known: int
    anomalies: tuple[str, ...] = ()  # that stories with one of these faults showed


class SweepCoverage(msgspec.Struct, kw_only=True):
    """A fault counts as tried only if it struck at its point, in a story that was judged."""

    singles_tried: int
    singles_known: int
    all_singles_known: bool  # every story that lists points has run
    pairs_tried: int
    pairs_known: int  # each single fault that is tried makes more known
    points: list[SweptPoint] = field(default_factory=list)  # in the order in which they were met

    @property
    def is_complete(self) -> bool:
        """For single faults."""
        return self.all_singles_known and self.singles_tried == self.singles_known


class Coverage(msgspec.Struct, kw_only=True):
    """How many different abstract states a search reached."""

    curve: list[tuple[int, int]]  # stories so far, and states so far; the last is at the end
    states: int
    new_in_last_quarter: int  # of the stories
    still_growing: bool  # those are more than 1% of all states


WriteOutcome = Literal["kept", "lost", "unread", "failed"]  # all but the last were acknowledged


class WriteStretch(msgspec.Struct, kw_only=True):
    """Writes in a row that had one outcome. Times count from the start of the fault."""

    outcome: WriteOutcome
    start_ms: int
    end_ms: int
    writes: int


class FaultCost(msgspec.Struct, kw_only=True):
    """What one fault cost a client that wrote new keys to a user's stack."""

    title: str  # such as "The primary is paused"
    kind: str
    duration_ms: int
    failover_ms: int | None  # from its start until there was a new primary, if one came
    writes_acknowledged: int  # from a second before it until the stack was whole again
    writes_lost: int | None  # of those; None if service never came back, so none could be read
    unavailable_ms: int  # in which no write succeeded
    stretches: list[WriteStretch] = field(default_factory=list)  # in order, with no gaps


class StackFigures(msgspec.Struct, kw_only=True):
    settings: dict[str, dict[str, str]]  # by node, those that bear on the figures, as it gave them
    failover_ms: int | None = None  # which the stories' faults outlast
    faults: list[FaultCost] = field(default_factory=list)


class ChaosResult(BaseResult, kw_only=True, tag="chaos"):
    world: str = ""
    target: str = ""  # what the nodes were, such as "Redis 7.0.15"; empty for the bundled ones
    world_options: list[str] = field(default_factory=list)  # to replay there; never a password
    system: str = ""
    workload: str = ""
    claim: str = ""
    expected_anomaly: str | None = None  # for a scenario that is known to break
    why_it_breaks: str | None = None
    stories: int = 0
    stories_judged: int = 0  # those that put the claim to the test
    operations_ok: int = 0
    faults: dict[str, int] = field(default_factory=dict)  # how many of each kind struck
    elections: int | None = None  # changes of primary or leader; None if the system has none
    keys_moved: int | None = None  # to another shard, under load; None if nothing reshards
    sweep: SweepCoverage | None = None  # None if there was no fault to sweep, as in a replay
    coverage: Coverage | None = None  # of a search
    stack: StackFigures | None = None  # of a search with --compose
    faults_left_out: list[str] = field(default_factory=list)  # the world cannot do these
    findings: list[ChaosFinding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what to know before trusting the verdict
    # The story of a replay, or else the busiest of a search that found nothing.
    story: str | None = None
    history: str | None = None
    evidence: Evidence = field(default_factory=Evidence)
    interrupted: bool = False

    def expects(self, anomaly: str) -> bool:
        listed = self.expected_anomaly
        return listed is not None and anomaly not in NEVER_EXPECTED and is_of_kind(anomaly, listed)

    @property
    def exit_code(self) -> int:
        """A scenario that is known to break must do so, and only in the way that is listed."""
        if self.expected_anomaly is None or self.error is not None or self.verdict == "unknown":
            return super().exit_code
        anomalies = [finding.anomaly for finding in self.findings]
        as_listed = anomalies and all(map(self.expects, anomalies))
        if as_listed and self.interrupted:  # the rest of the search might have found more
            return EXIT_UNKNOWN
        return EXIT_EXPECTED if as_listed else EXIT_FINDING
