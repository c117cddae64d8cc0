"""What a run story leaves for the report, beside its history."""

from collections import defaultdict

from redquake_chaos.execute.setup import Setup
from redquake_chaos.recording import Recording
from redquake_chaos.scenarios.delay_sends import trace_messages
from redquake_core.chaos import Evidence


def evidence_of(setup: Setup, recording: Recording) -> Evidence:
    processes = defaultdict(list)
    for process, host in recording.lanes.items():
        processes[host].append(process)
    elected_roles = setup.scenario.system.elected_roles
    return Evidence(
        processes=dict(processes),
        elected_role=elected_roles[0].title if elected_roles else None,
        candidates=[list(elected_role.candidates) for elected_role in elected_roles],
        logs=recording.logs,
        messages=trace_messages(recording),
        traceback=recording.traceback,
    )
