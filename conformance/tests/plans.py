"""Searches that end by a count, so that a busy machine finds what an idle one does."""

import math

from redquake_conformance.conform import Plan, conform

_AMPLE_RUNS = 1000


def search(spec, runs, **plan):
    plan.setdefault("checks", ["sequences"])
    return conform(spec, Plan(seed=1, seconds=math.inf, runs=runs, **plan)).result


def first_finding(spec, groups, **plan):
    (finding,) = search(spec, _AMPLE_RUNS, groups=groups, stop_at_first=True, **plan).findings
    return finding
