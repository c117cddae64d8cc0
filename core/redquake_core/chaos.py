"""The records of a chaos run."""

import msgspec

from redquake_core.verdict import BaseResult


class ChaosStory(msgspec.Struct, kw_only=True, tag_field="kind", tag="chaos"):
    scenario: str
    seed: int


class ChaosResult(BaseResult, kw_only=True, tag="chaos"):
    faults: dict[str, int] = {}
    faults_left_out: list[str] = []
