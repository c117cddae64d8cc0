"""The records of a checked history."""

from operator import attrgetter
from typing import Any, Literal

import msgspec

from redquake_core.verdict import BaseResult


class WitnessOperation(msgspec.Struct, kw_only=True, omit_defaults=True):
    """An operation that a proof speaks of. Sentences call it by `index`, as in "#12"."""

    index: int  # of its invocation
    completion_index: int | None  # None if it never completed
    process: int | str
    type: Literal["ok", "fail", "info"]
    f: str
    value: Any
    key: Any = None
    text: str = ""  # such as "cas [1 2]"


class Dependency(msgspec.Struct, kw_only=True):
    """An edge of a cycle: why operation `before` must take effect before `after`."""

    before: int
    after: int
    kind: str  # ww, wr, rw, process or realtime
    reason: str


class CheckFinding(msgspec.Struct, kw_only=True, omit_defaults=True):
    anomaly: str
    sentences: list[str]
    operations: list[WitnessOperation]
    culprit: int | None = None  # the index of the operation that cannot be explained
    states: list[str] = []  # what the culprit could have met
    cycle: list[Dependency] = []
    # The rest of a witness that is more than a handful. The sentences only count these.
    more_operations: list[WitnessOperation] = []
    around: list[WitnessOperation] = []  # no part of the proof: what else ran then, without values

    @property
    def all_operations(self) -> list[WitnessOperation]:
        return sorted([*self.operations, *self.more_operations], key=attrgetter("index"))


class CheckResult(BaseResult, kw_only=True, tag="check"):
    model: str
    findings: list[CheckFinding] = msgspec.field(default_factory=list)
    options: list[str] = msgspec.field(default_factory=list)  # what else repeats the check
    method: str | None = None
    consistency: str | None = None  # for transactions: the level asked for
    ruled_out: list[str] = msgspec.field(default_factory=list)  # every level that it breaks
