"""A checked history's timeline: the operations of the proof, among those that ran beside them."""

from operator import attrgetter

from redquake_core.check import CheckFinding, WitnessOperation
from redquake_reports.drawings.chart import MARGIN_PX, Bar, Chart, Rows, Tick, clip, text_px

OUTCOMES = {"ok": "ok", "fail": "failed", "info": "crashed"}

_MAX_OPERATIONS = 60
_MAX_LANES_WITH_BYSTANDERS = 10
_MAX_LABEL_CHARACTERS = 44
_MAX_TIP_CHARACTERS = 300
_STEP_PX = 16
_BYSTANDER_STEP_PX = 4
_TICK_PX = 36
_MEANINGS = {
    "ok": "took effect somewhere on its bar",
    "fail": "failed, and had no effect",
    "info": "crashed: may take effect at any later time, or never",
    "culprit": "cannot be explained",
    "bystander": "no part of the proof",
}


def drawn_operations(finding: CheckFinding) -> list[WitnessOperation]:
    """Of a long proof, only those that its sentences name."""
    if len(finding.operations) + len(finding.more_operations) <= _MAX_OPERATIONS:
        return finding.all_operations
    return finding.operations[-_MAX_OPERATIONS:]


def draw_witness(finding: CheckFinding) -> Chart:
    proof = drawn_operations(finding)
    lanes = list(dict.fromkeys(map(_lane, [*proof, *finding.around])))
    lanes = lanes[: max(_MAX_LANES_WITH_BYSTANDERS, len(set(map(_lane, proof))))]
    bystanders = [operation for operation in finding.around if _lane(operation) in lanes]
    labels = {operation.index: _label(operation, finding) for operation in proof}
    operations = sorted([*proof, *bystanders], key=attrgetter("index"))
    places_px, width_px = _places(operations, labels)

    def extent_px(operation: WitnessOperation) -> tuple[float, float]:
        end = _end(operation)
        return places_px[operation.index], width_px if end is None else places_px[end]

    def kind(operation: WitnessOperation) -> str:
        if operation.index not in labels:
            return "bystander"
        return f"span {operation.type}{' culprit' if operation.index == finding.culprit else ''}"

    rows = Rows(lanes)
    taken = [rows.take(_lane(operation), *extent_px(operation)) for operation in operations]
    numbers = rows.numbers
    bars = [
        Bar(numbers[place], *extent_px(each), kind(each), _label(each, finding), _tip(each))
        for each, place in zip(operations, taken, strict=True)
    ]
    ticks: list[Tick] = []
    for operation in proof:
        if not ticks or places_px[operation.index] - ticks[-1].at_px >= _TICK_PX:
            ticks.append(Tick(places_px[operation.index], f"#{operation.index}"))
    shown = {word for bar in bars for word in bar.kind.split()}
    key = {kind: meaning for kind, meaning in _MEANINGS.items() if kind in shown}
    return Chart(rows=rows.names, width_px=width_px, bars=bars, ticks=ticks, key=key)


def _places(
    operations: list[WitnessOperation], labels: dict[int, str]
) -> tuple[dict[int, float], float]:
    """Where each index of the history goes, so that the bars with `labels` can hold them."""
    events = {operation.index: operation for operation in operations}
    events |= {end: operation for operation in operations if (end := _end(operation)) is not None}
    places_px: dict[int, float] = {}
    at_px = width_px = 0.0
    for index in sorted(events):
        operation = events[index]
        label = labels.get(operation.index)
        at_px += _BYSTANDER_STEP_PX if label is None else _STEP_PX
        if label is not None:
            label_ends_px = places_px.get(operation.index, at_px) + text_px(label) + _STEP_PX
            width_px = max(width_px, label_ends_px)
            if index != operation.index:
                at_px = max(at_px, label_ends_px)
        places_px[index] = at_px
    return places_px, max(width_px, at_px) + MARGIN_PX


def _end(operation: WitnessOperation) -> int | None:
    return None if operation.type == "info" else operation.completion_index


def _lane(operation: WitnessOperation) -> str:
    return f"process {operation.process}"


def _label(operation: WitnessOperation, finding: CheckFinding) -> str:
    mark = "✗ " if operation.index == finding.culprit else ""
    outcome = "" if operation.type == "ok" else f" ({OUTCOMES[operation.type]})"
    is_elsewhere = finding.operations and operation.key != finding.operations[0].key
    text = f"key {operation.key}: {operation.text}" if is_elsewhere else operation.text
    return f"{mark}#{operation.index} {clip(text, _MAX_LABEL_CHARACTERS)}{outcome}"


def _tip(operation: WitnessOperation) -> str:
    key = "" if operation.key is None else f" on key {operation.key}"
    text = clip(f"{operation.text}{key}", _MAX_TIP_CHARACTERS)
    return f"#{operation.index}, {_lane(operation)}: {text} ({OUTCOMES[operation.type]})"
