"""A checker's proof, in the words of the story that it stands beside."""

from redquake_chaos.recorder import Recording
from redquake_chaos.workloads import Workload
from redquake_core.check import CheckFinding


def explain(recording: Recording, workload: Workload, finding: CheckFinding) -> list[str]:
    return finding.sentences
