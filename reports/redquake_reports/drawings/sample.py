"""The timeline of a story that held: its operations, among the faults that they lived through."""

from bisect import bisect_left

from redquake_core.chaos import Evidence
from redquake_core.history import NS_PER_MS, spoken_time
from redquake_reports.drawings.activity import Activity, Entry, Stretch
from redquake_reports.drawings.chart import (
    MARGIN_PX,
    Bar,
    Chart,
    Rows,
    Tick,
    clip,
    lane_name,
    wait_px,
)

MAX_OPERATIONS = 100
_MAX_STRETCHES = 60
_STEP_PX = 5
_TICKS = 48
_FINE_TICKS_IN_ONE = 6
_MARKS = {"ok": "", "fail": "✗ ", "info": "? "}
_OUTCOMES = {"ok": "succeeded", "fail": "refused or failed", "info": "outcome unknown"}


def draw_sample(activity: Activity, evidence: Evidence) -> Chart:
    operations = _from_the_first_fault(activity)
    entries = [entry for operation in operations for entry in operation]
    is_whole = len(operations) == len(activity.operations)
    first = 0 if is_whole else min(entry.index for entry in entries)
    last = activity.last.index if is_whole else max(entry.index for entry in entries)

    def within(stretches: list[Stretch], endless: bool) -> list[Stretch]:
        return [
            each
            for each in stretches
            if each.start.index <= last
            and (each.end.index if each.end else last if endless else each.start.index) >= first
        ][:_MAX_STRETCHES]

    faults, terms = within(activity.faults, False), within(activity.terms, True)
    entries += [
        entry
        for each in (*faults, *terms)
        for entry in (each.start, each.end)
        if entry and first <= entry.index <= last
    ]
    entries = sorted({entry.index: entry for entry in entries}.values(), key=lambda e: e.index)
    places_px = _places(entries)
    width_px = places_px[entries[-1].index] + MARGIN_PX

    def extent_px(start: Entry, end: Entry | None) -> tuple[float, float]:
        end_px = places_px.get(end.index, width_px) if end else width_px
        return places_px.get(start.index, 0), end_px

    hosts = {number: host for host, numbers in evidence.processes.items() for number in numbers}
    clients = [hosts.get(invoke.process, f"process {invoke.process}") for invoke, _ in operations]
    struck = {host for each in (*faults, *terms) for host in each.hosts}
    rows = Rows([*sorted(set(clients)), *sorted(struck - set(clients))])
    taken = [
        rows.take(client, *extent_px(*operation))
        for client, operation in zip(clients, operations, strict=True)
    ]
    numbers = rows.numbers
    bands = []
    for fault in faults:
        start_px, end_px = extent_px(fault.start, fault.end or fault.start)
        end_px = max(end_px, start_px + _STEP_PX)
        bands += [
            Bar(numbers[host, 0], start_px, end_px, "fault", fault.kind, _tip(fault, fault.kind))
            for host in fault.hosts
        ]
    role = f"is {evidence.elected_role or 'elected'}"
    bars = [
        Bar(
            numbers[each.hosts[0], 0],
            *extent_px(each.start, each.end),
            "office",
            role,
            _tip(each, role),
        )
        for each in terms
    ]
    bars += [
        Bar(numbers[place], *extent_px(invoke, end), end.type, *_words(place[0], invoke, end))
        for place, (invoke, end) in zip(taken, operations, strict=True)
    ]
    shown = {bar.kind for bar in (*bars, *bands)}
    meanings = {**_OUTCOMES, "fault": "fault", "office": role}
    return Chart(
        rows=rows.names,
        width_px=width_px,
        starts_fitted=True,
        bands=bands,
        bars=bars,
        ticks=[
            Tick(places_px[entry.index], spoken_time(entry.time), number % _FINE_TICKS_IN_ONE > 0)
            for number, entry in enumerate(entries[:: 1 + len(entries) // _TICKS])
        ],
        key={kind: meaning for kind, meaning in meanings.items() if kind in shown},
    )


def _from_the_first_fault(activity: Activity) -> list[tuple[Entry, Entry]]:
    """As many operations as can be drawn, in order of invocation."""
    operations = activity.operations
    struck_at = activity.faults[0].start.index if activity.faults else 0
    start = bisect_left(operations, struck_at, key=lambda operation: operation[1].index)
    start = max(0, min(start - MAX_OPERATIONS // 10, len(operations) - MAX_OPERATIONS))
    return sorted(operations[start : start + MAX_OPERATIONS], key=lambda each: each[0].index)


def _places(entries: list[Entry]) -> dict[int, float]:
    places_px = {}
    at_px: float = MARGIN_PX
    for before, entry in zip([entries[0], *entries], entries, strict=False):
        at_px += _STEP_PX + wait_px((entry.time - before.time) / NS_PER_MS) / 2
        places_px[entry.index] = at_px
    return places_px


def _words(client: str, invoke: Entry, end: Entry) -> tuple[str, str]:
    """An operation's label and its tip."""
    value = bytes(end.value).decode(errors="replace")
    outcome = _OUTCOMES[end.type] + (f" ({clip(end.error, 80)})" if end.error else "")
    when = f"{spoken_time(invoke.time)} to {spoken_time(end.time)}"
    what = f"{invoke.f} {clip(value, 80)}"
    return f"{_MARKS[end.type]}{invoke.f}", f"{lane_name(client)}, {when}: {what}: {outcome}"


def _tip(stretch: Stretch, what: str) -> str:
    until = f" to {spoken_time(stretch.end.time)}" if stretch.end else ""
    hosts = ", ".join(map(lane_name, stretch.hosts))
    return f"{hosts}, {spoken_time(stretch.start.time)}{until}: {what}"
