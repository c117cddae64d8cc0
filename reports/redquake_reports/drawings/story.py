"""A story's timeline: a lane for each host, and a pin for each sentence."""

from collections.abc import Container

from redquake_core.chaos import EVERY_LANE, Moment, Span, Timeline
from redquake_core.history import NS_PER_MS, spoken_time
from redquake_reports.drawings.chart import (
    MARGIN_PX,
    Bar,
    Chart,
    Pin,
    Tick,
    clip,
    lane_name,
    text_px,
    wait_px,
)

_PIN_PX = 26
_TAIL_PX = 104  # for the label of a bar that starts at the last pin
_MAX_LABEL_CHARACTERS = 22
_FIRST_PINS = {"fault": "fault", "office": "election"}
_BACK_TO_FRONT = ("office", "hold", "operation")


def draw_story(timeline: Timeline, offending: Container[int | None]) -> Chart:
    """`offending` has the operations of the proof, by their index in the history."""
    moments = timeline.moments
    lanes = [*timeline.lanes, *(moment.lane for moment in moments if moment.lane == EVERY_LANE)]
    rows = {lane: row for row, lane in enumerate(dict.fromkeys(lanes))}
    labels = [_label(moment) for moment in moments]
    places_px, width_px = _places(moments, labels)
    meanings = {
        "office": f"is {timeline.elected_role}",
        "hold": "holds the lock",
        "operation": "under way",
        "fault": "fault",
    }

    def bar(span: Span) -> Bar:
        first = moments[span.first]
        label = meanings[span.kind]
        if span.kind == "fault" and first.kind == "fault":
            label = first.label
        tip = f"{lane_name(span.lane)}: {label}"
        start_px = places_px[span.first]
        end_px = width_px if span.last is None else places_px[span.last]
        # Its first pin may say the same, and its last pin would cut a long label short.
        is_said = first.lane == span.lane and first.kind == _FIRST_PINS.get(span.kind)
        if is_said or text_px(label) > end_px - start_px - _PIN_PX:
            label = ""
        return Bar(rows[span.lane], start_px, end_px, span.kind, label, tip)

    pins = [
        Pin(
            row=rows[moment.lane],
            at_px=at_px,
            number=number,
            kind=kind_of_moment(moment, offending),
            label=label,
            tip=moment.sentence,
            reaches=[rows[node] for node in moment.reaches],
        )
        for number, (moment, at_px, label) in enumerate(
            zip(moments, places_px, labels, strict=True), 1
        )
    ]
    first_at_each_time: dict[str, float] = {}
    for moment, at_px in zip(moments, places_px, strict=True):
        first_at_each_time.setdefault(spoken_time(round(moment.time_ms * NS_PER_MS)), at_px)
    meanings |= {"witness": "part of the proof", "culprit": "where it goes wrong"}
    shown = {span.kind for span in timeline.spans} | {pin.kind for pin in pins} - {"operation"}
    return Chart(
        rows=[lane_name(lane) or "everyone" for lane in rows],
        width_px=width_px,
        bands=[bar(span) for span in timeline.spans if span.kind == "fault"],
        bars=[bar(span) for kind in _BACK_TO_FRONT for span in timeline.spans if span.kind == kind],
        pins=pins,
        ticks=[Tick(at_px, time) for time, at_px in first_at_each_time.items()],
        key={kind: meaning for kind, meaning in meanings.items() if kind in shown},
    )


def kind_of_moment(moment: Moment, offending: Container[int | None]) -> str:
    in_proof = moment.kind == "operation" and moment.operation in offending
    return "witness" if in_proof else moment.kind


def _label(moment: Moment) -> str:
    return ("✗ " if moment.kind == "culprit" else "") + clip(moment.label, _MAX_LABEL_CHARACTERS)


def _places(moments: list[Moment], labels: list[str]) -> tuple[list[float], float]:
    """Where each pin goes, clear of the label before it in its lane; and the width of them all."""
    places_px: list[float] = []
    free_from_px: dict[str, float] = {}
    for number, (moment, label) in enumerate(zip(moments, labels, strict=True)):
        at_px: float = MARGIN_PX
        if number:
            at_px = places_px[-1] + _PIN_PX + wait_px(moment.time_ms - moments[number - 1].time_ms)
        places_px.append(max(at_px, free_from_px.get(moment.lane, 0)))
        free_from_px[moment.lane] = places_px[-1] + text_px(label) + 8
    return places_px, max(
        [*free_from_px.values(), *(at + _TAIL_PX for at in places_px)]
    ) + MARGIN_PX
