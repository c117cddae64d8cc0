"""The records of a conformance run. Bytes are Latin-1 strings."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import field

from redquake_core.verdict import BaseResult

MAX_CLIENTS = 16
MAX_GAP_MS = 60_000
MAX_NODES = 16_384
MAX_STEPS = 100_000

Latin1 = Annotated[str, msgspec.Meta(pattern=r"\A[\x00-\xff]*\Z")]

# Worst first. `hang` also covers a connection that closes, or that carries what is not RESP.
Severity = Literal["crash", "hang", "state", "value", "error", "type"]

CommandStatus = Literal[
    "passed", "differs", "known", "unsupported", "denied", "never succeeded", "not sent"
]


class CommandStep(msgspec.Struct, omit_defaults=True):
    """Keys are written bare. Each run puts them under a new prefix."""

    client: Annotated[int, msgspec.Meta(ge=0, lt=MAX_CLIENTS)]
    command: Annotated[list[Latin1], msgspec.Meta(min_length=1)]
    gap_ms: Annotated[int, msgspec.Meta(ge=0, le=MAX_GAP_MS)] = 0  # the pause before it
    pipelined: bool = False  # the next step goes out in the same write
    split_at: Annotated[int, msgspec.Meta(ge=0)] = 0  # the write pauses after this many bytes
    inline: bool = False
    # Which of a cluster's primaries it goes to. Node 0 has the story's hash tag when it starts.
    # With None, it goes where its keys are.
    node: Annotated[int, msgspec.Meta(ge=0, lt=MAX_NODES)] | None = None


CommandSteps = Annotated[list[CommandStep], msgspec.Meta(min_length=1, max_length=MAX_STEPS)]


CheckSettings = dict[str, Any]  # JSON, which only the check that wrote it reads


class ConformanceStory(msgspec.Struct, kw_only=True, tag_field="kind", tag="conformance"):
    title: str
    seed: int
    profile: str = ""  # of the search that found it, such as "redis-8.6.2"
    oracle: str = ""  # under --against, the server whose answer it expects
    steps: CommandSteps
    check: str = ""  # the kind of check that replays it, unless its steps are just sent in order
    settings: CheckSettings = field(default_factory=dict)


class RaceCall(msgspec.Struct, kw_only=True):
    """One command, or a whole transaction. Times count from the burst's first write."""

    client: int  # 0 reads the keys back afterwards
    commands: list[str]
    reply: str
    sent_us: int
    replied_us: int | None
    fits: bool = True  # or else the order that fits best fails here


class Race(msgspec.Struct, kw_only=True):
    shown: int
    tries: int
    calls: list[RaceCall]  # of one try that showed it
    outcome: str = ""


class ConformanceFinding(msgspec.Struct, kw_only=True):
    title: str
    cause: str  # what a known-differences file calls it
    severity: Severity
    commands: list[str]  # those that show it
    steps: list[CommandStep]
    script: list[str]  # the steps as lines for redis-cli
    expected: str
    expected_from: str = "Redis"  # whose answer that is, such as "Redis 8.6"
    profile: str = ""  # this and the next two are its story's
    check: str = ""
    settings: CheckSettings = field(default_factory=dict)
    actual: str
    story: str
    shrunk: bool = True
    # The last lines of a target that we started, if it crashed.
    output: list[str] = field(default_factory=list)
    # Each step's command as it went out, under its prefix. Empty if redis-cli could not follow.
    sent: list[list[Latin1]] = field(default_factory=list)
    own_keys_only: bool = False  # it also runs on a target that is not disposable
    # What tells it from another bug with the same cause. An empty list allows anything.
    answer: str | None = None  # the story's wrong reply, unless that changes from run to run
    # Whether the bug shows when the command's keys are "missing", "present" or both.
    keys: list[str] = field(default_factory=list)
    # The ways in which the reply is wrong, such as "too high" or "nil".
    wrong: list[str] = field(default_factory=list)
    server_bug: str = ""  # if it is in our own list of servers' bugs, what that says of it
    race: Race | None = None  # if it needs clients that run at once

    def sides(self, target: str) -> list[str]:
        """The two replies, each after whose it is."""
        width = max(len(self.expected_from), len(target)) + 1
        sides = ((self.expected_from, self.expected), (target, self.actual))
        return [f"{whose + ':':{width}} {reply}" for whose, reply in sides]


class CommandTally(msgspec.Struct, kw_only=True):
    name: str
    group: str
    status: CommandStatus
    sent: int
    succeeded: int
    unsupported_options: list[str] = field(default_factory=list)


class ConformanceResult(BaseResult, kw_only=True, tag="conformance"):
    findings: list[ConformanceFinding] = field(default_factory=list)
    known: list[ConformanceFinding] = field(default_factory=list)  # in --known, or a server's bug
    fixed: list[str] = field(default_factory=list)  # in --known, and no longer shown
    unsupported: list[str] = field(default_factory=list)  # such as "GETEX" or "SET NX"
    denied: list[str] = field(default_factory=list)  # by an ACL
    probed: list[str] = field(default_factory=list)  # those two, and all that it was seen to have
    untested: list[str] = field(default_factory=list)  # it has them, and they were not compared
    unreached: list[str] = field(default_factory=list)  # of those, what a longer search would send
    notes: list[str] = field(default_factory=list)
    wording: list[str] = field(default_factory=list)  # errors that differ in their words alone
    commands: list[CommandTally] = field(default_factory=list)
    server: str = ""
    profile: str = ""
    replay_options: list[str] = field(default_factory=list)
    search_options: list[str] = field(default_factory=list)  # what else repeats the search
    runs: int = 0
    systematic_cases: int = 0  # that the systematic pass has for this target
    systematic_cases_compared: int = 0
    concurrent_operations: int = 0  # judged commands that overlapped another client's
    nothing_to_test: bool = False  # the target can be sent no command of the groups asked for
    primaries: int = 0  # of a cluster
    slot_moves: int = 0  # that were completed
    slot_move_steps: dict[str, int] = field(default_factory=dict)  # by kind, such as IMPORTING
    redirects: dict[str, int] = field(default_factory=dict)  # compared, by code, such as ASK
    refused_across_shards: int = 0
