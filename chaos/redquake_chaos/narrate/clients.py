"""What the clients did and held."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import attrgetter, itemgetter

from redquake_chaos.actors.discovery import FINDING_THE_PRIMARY, GETTING_READY
from redquake_chaos.narrate.explaining import mentioned_in
from redquake_chaos.narrate.narration import Narration, Place, Stretch, place_of
from redquake_chaos.narrate.phrases import spoken_commands, spoken_host
from redquake_chaos.recording import CRASHED, Recording
from redquake_chaos.scenarios.workloads import Workload
from redquake_core.chaos import MomentKind
from redquake_core.check import CheckFinding
from redquake_core.history import NEMESIS, NS_PER_MS, Event
from redquake_core.steps import SHARED

_PRELIMINARIES = frozenset({*FINDING_THE_PRIMARY, *GETTING_READY})
_BRIEF_NS = 100 * NS_PER_MS
_CALLER = ""

_ByWriter = defaultdict[str, list[tuple[str, str]]]  # commands, each with its node


def tell_holdings(narration: Narration, workload: Workload) -> None:
    for holding in workload.holdings(narration.recording.history):
        lane = narration.recording.lanes[holding.start.process]
        ends = [place_of(holding.given_up)] if holding.given_up else []
        if holding.lapses_ns is not None:
            following = bisect_left(
                narration.recording.history, holding.lapses_ns, key=attrgetter("time")
            )
            ends.append((following - 0.5, holding.lapses_ns))
            narration.say(
                ends[-1], lane, "note", "expires", f"{spoken_host(lane)}'s {holding.lapse}"
            )
        narration.stretches.append(Stretch(lane, "hold", place_of(holding.start), ends[0]))


def tell_operations(
    narration: Narration, workload: Workload, finding: CheckFinding | None
) -> Place:
    """Call this last. It gives the place at which the telling ends."""
    history = narration.recording.history
    witnesses = mentioned_in(finding) if finding else set()
    culprit = finding.culprit if finding else None
    if culprit is None:
        culprit = max(witnesses, default=None)
    ends = [] if culprit is None else [place_of(history[culprit])]
    between_events = {place[0] for place, _ in narration.moments}
    for invoke, completion in _operations(history):
        is_brief = completion.time - invoke.time < _BRIEF_NS
        in_the_proof = invoke.index == culprit or invoke.index in witnesses
        if not in_the_proof and workload.wording(invoke, completion).is_idle:
            if is_brief:
                continue
            narration.polls.add(invoke.index)
        in_one_go = (
            is_brief
            and completion.index == invoke.index + 1
            and invoke.index + 0.5 not in between_events
        )
        _tell_operation(narration, workload, invoke, completion, in_one_go, invoke.index == culprit)
        if in_the_proof:
            ends.append(place_of(completion if completion.type != "info" else invoke))
    return max(ends, default=place_of(history[-1]))


def _operations(history: Sequence[Event]) -> Iterator[tuple[Event, Event]]:
    running: dict[int | str, Event] = {}
    for event in history:
        if event.type == "invoke":
            running[event.process] = event
        elif event.process != NEMESIS:
            yield running.pop(event.process), event


def _tell_operation(
    narration: Narration,
    workload: Workload,
    invoke: Event,
    completion: Event,
    in_one_go: bool,
    is_culprit: bool,
) -> None:
    lane = narration.recording.lanes[invoke.process]
    wording = workload.wording(invoke, completion)
    kind: MomentKind = "culprit" if is_culprit else "operation"

    def say(event: Event, kind: MomentKind, label: str, words: str, *parts: _ByWriter) -> None:
        """`parts` are its latest commands, and perhaps those before."""
        sent = parts[0].pop(_CALLER, [])
        earlier = [each for part in parts[1:] for each in part.pop(_CALLER, [])]
        beside: _ByWriter = defaultdict(list)
        for part in reversed(parts):
            for writer, commands in part.items():
                beside[writer] += commands
        words += spoken_commands(sent, narration.recording.system, earlier, beside=beside)
        moment = narration.say(place_of(event), lane, kind, label, f"{spoken_host(lane)} {words}")
        moment.operation = invoke.index
        moment.reaches = sorted({node for _, node in sent})

    meanwhile = narration.recording.history[invoke.index + 1 : completion.index]
    news = [event.index for event in meanwhile if event.type != "invoke"] or [completion.index]
    first = _commands(narration.recording, lane, invoke.index, news[0])
    if in_one_go and wording.outcome:
        say(completion, kind, wording.outcome.label, wording.outcome.whole, first)
        if wording.outcome.is_routine and not is_culprit:
            narration.routine.add(invoke.index)
        return
    say(invoke, "operation", invoke.f, wording.start, first)
    if completion.error == CRASHED:  # the crash has its own sentence
        return
    earlier = _commands(narration.recording, lane, news[0], news[-1])
    last = _commands(narration.recording, lane, news[-1], completion.index)
    if wording.outcome:
        say(completion, kind, wording.outcome.label, wording.outcome.end, last, earlier)
    else:
        effect = "it had no effect" if completion.type == "fail" else "the outcome is unknown"
        error = (completion.error or "").rstrip(".")
        words = f"gives up its {invoke.f}: {error}; {effect}"
        say(completion, kind, "gives up", words, last, earlier)
    narration.stretches.append(Stretch(lane, "operation", place_of(invoke), place_of(completion)))


def _commands(recording: Recording, lane: str, after_index: int, before_index: int) -> _ByWriter:
    """Those that the lane's host sent between two events. A shared call has its own sentence."""
    commands = recording.commands
    start, stop = (
        bisect_left(commands, index + 1, key=itemgetter(0)) for index in (after_index, before_index)
    )
    sent: _ByWriter = defaultdict(list)
    for position in range(start, stop):
        _, host, node, name = commands[position]
        if host == lane and node != SHARED and name not in _PRELIMINARIES:
            sent[recording.background.get(position, _CALLER)].append((name, node))
    return sent
