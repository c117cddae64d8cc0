"""The records of a conformance run."""

import msgspec

from redquake_core.verdict import BaseResult


class ConformanceStory(msgspec.Struct, kw_only=True, tag_field="kind", tag="conformance"):
    seed: int


class ConformanceResult(BaseResult, kw_only=True, tag="conformance"):
    profile: str = ""
