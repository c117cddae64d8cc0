"""Rewrites a checker's proof to refer to the lines of the story."""

import re

from redquake_chaos.narrate.phrases import spoken_host
from redquake_chaos.recording import Recording
from redquake_chaos.scenarios.workloads import Workload
from redquake_core.chaos import Timeline
from redquake_core.check import CheckFinding

# Checkers call an operation by its index, and may add what it did: "#12 (write 3)".
_MENTION = re.compile(r"#(\d+)(?: \([^()]*\))?")

_NO_ORDER = "No order of these transactions, one at a time, explains what they saw."
_MEANINGS = {
    "not-linearizable": "No order of these operations that respects real time explains them.",
    "wrong-total": "Money has been made or lost.",
    "incompatible-order": "Two reads disagree about what was appended.",
    "internal": "A transaction saw a change that it did not make, or missed one that it did.",
    "G1a": "A transaction saw the work of one that had failed.",
    "G1b": "A transaction saw half of another.",
}


def mentioned_in(finding: CheckFinding) -> set[int]:
    """The operations that its proof names."""
    return {int(index) for sentence in finding.sentences for index in _MENTION.findall(sentence)}


def explain(
    recording: Recording, workload: Workload, finding: CheckFinding, timeline: Timeline
) -> list[str]:
    history = recording.history
    completions = {each.index: each.completion_index for each in finding.operations}
    # An operation that takes two lines is known by the one that says how it ended.
    lines = {moment.operation: number for number, moment in enumerate(timeline.moments, 1)}

    targets = mentioned_in(finding)
    introduced: set[int] = set()

    def named(mention: re.Match[str]) -> str:
        invoke = history[index := int(mention[1])]
        lane, noun = recording.lanes[invoke.process], invoke.f
        if (completion := completions.get(index)) is not None:
            noun = workload.wording(invoke, history[completion]).noun or noun
        is_ambiguous = sum(recording.lanes[history[each].process] == lane for each in targets) > 1
        needs_line = index in lines and (is_ambiguous or index not in introduced)
        introduced.add(index)
        return f"{spoken_host(lane)}'s {noun}" + (f" (line {lines[index]})" if needs_line else "")

    if not finding.operations:
        return finding.sentences
    if finding.cycle:
        meaning = _NO_ORDER
        proof = [f"{each.reason}." for each in finding.cycle]
        proof.append(f"So #{finding.cycle[0].before} would have to come before itself.")
    else:
        meaning, proof = _MEANINGS.get(finding.anomaly, ""), finding.sentences
    sentences = [_MENTION.sub(named, sentence) for sentence in [meaning, *proof] if sentence]
    return [sentence[0].upper() + sentence[1:] for sentence in sentences]
