"""What every checker returns."""

from typing import Self

import msgspec

from redquake_core.check import CheckFinding
from redquake_core.verdict import Verdict


class Judgement(msgspec.Struct, kw_only=True):
    """`valid`, `invalid` with findings, or `unknown` with the reason."""

    verdict: Verdict
    findings: list[CheckFinding] = []
    reason: str | None = None  # why it is unknown, or why valid says little
    operations: int = 0
    method: str | None = None  # how the verdict was reached
    ruled_out: list[str] = []  # for transactions: the isolation levels that the history breaks

    @classmethod
    def of(cls, findings: list[CheckFinding], method: str | None = None) -> Self:
        """The judgement of a history that tested something: valid unless there are findings."""
        return cls(verdict="invalid" if findings else "valid", findings=findings, method=method)

    @classmethod
    def unknown(cls, reason: str, method: str | None = None) -> Self:
        return cls(verdict="unknown", reason=reason, method=method)

    @property
    def is_in_doubt(self) -> bool:
        """A method found something amiss, and could neither prove it wrong nor clear it."""
        return self.verdict == "unknown" and self.method is not None
