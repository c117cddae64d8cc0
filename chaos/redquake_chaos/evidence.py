"""What a played story leaves for the report, beside its history."""

from collections import defaultdict

from redquake_chaos.player import Stage
from redquake_chaos.recorder import Recording
from redquake_core.chaos import Evidence


def evidence_of(stage: Stage, recording: Recording) -> Evidence:
    processes = defaultdict(list)
    for process, host in recording.lanes.items():
        processes[host].append(process)
    office = stage.scenario.system.office
    return Evidence(processes=dict(processes), office=office.title if office else None)
