"""What a played story leaves for the report, beside its history."""

from collections import defaultdict

from redquake_chaos.delay_sends import trace_messages
from redquake_chaos.recorder import Recording
from redquake_chaos.stage import Stage
from redquake_core.chaos import Evidence


def evidence_of(stage: Stage, recording: Recording) -> Evidence:
    processes = defaultdict(list)
    for process, host in recording.lanes.items():
        processes[host].append(process)
    offices = stage.scenario.system.offices
    return Evidence(
        processes=dict(processes),
        office=offices[0].title if offices else None,
        candidates=[list(office.candidates) for office in offices],
        logs=recording.logs,
        messages=trace_messages(recording),
        traceback=recording.traceback,
    )
