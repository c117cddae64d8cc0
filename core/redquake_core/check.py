"""The records of a checked history."""

from redquake_core.verdict import BaseResult


class CheckResult(BaseResult, kw_only=True, tag="check"):
    model: str
