"""Tells what happened in a run, in the order it happened, up to the moment it went wrong."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

from msgspec.structs import astuple

from redquake_chaos.narrate import clients, nemesis
from redquake_chaos.narrate.narration import Narration, Place
from redquake_chaos.recording import Recording
from redquake_chaos.scenarios.workloads import Workload
from redquake_core.chaos import EVERY_LANE, Moment, Span, Timeline
from redquake_core.check import CheckFinding
from redquake_core.history import EFFECT, WORKER_ENDED, WORKER_RESTARTED

MAX_MOMENTS = 60

_MOST_POLLS_TOLD = 3
_MAY_RECUR = (EFFECT, WORKER_ENDED, WORKER_RESTARTED)


def tell(recording: Recording, workload: Workload, finding: CheckFinding | None) -> Timeline:
    """The telling ends when the last operation of the finding does."""
    narration = Narration(recording)
    nemesis.tell_faults(narration)
    nemesis.tell_incidents(narration)
    nemesis.tell_resharding(narration)
    nemesis.tell_elections(narration)
    clients.tell_holdings(narration, workload)
    end = clients.tell_operations(narration, workload, finding)

    told = sorted((each for each in narration.moments if each[0] <= end), key=itemgetter(0))
    told = list(_without_repeats(told, narration.routine))
    told = list(_without_polling(told, narration))
    left_out = max(0, len(told) - MAX_MOMENTS)
    places = [place for place, _ in told[left_out:]]
    moments = [moment for _, moment in told[left_out:]]
    spans = [
        Span(
            lane=stretch.lane,
            kind=stretch.kind,
            first=bisect_left(places, stretch.start),
            last=bisect_left(places, stretch.end) if stretch.end <= end else None,
        )
        for stretch in narration.stretches
        if stretch.start <= end and stretch.end >= places[0]
    ]
    spans = list({astuple(span): span for span in spans}.values())  # those of folded polls
    lanes = {lane for moment in moments for lane in (moment.lane, *moment.reaches)}
    lanes |= {span.lane for span in spans}
    system = recording.system
    return Timeline(
        lanes=[
            *sorted(lanes - {EVERY_LANE, *system.names}),
            *filter(lanes.__contains__, system.names),
        ],
        moments=moments,
        spans=spans,
        elected_role=system.elected_roles[0].title if system.elected_roles else None,
        moments_left_out=left_out,
    )


def _without_repeats(
    told: list[tuple[Place, Moment]], routine: set[int]
) -> Iterator[tuple[Place, Moment]]:
    """Or else a watchdog's renewals would push the cause out of the story."""
    for lane, alike in groupby(told, lambda each: each[1].operation in routine and each[1].lane):
        run = list(alike)
        if lane and len(run) > 1:
            place, last = run[-1]
            last.sentence += f" That is the last of {len(run)} times in a row."
            yield place, last
        else:
            yield from run


def _without_polling(
    told: list[tuple[Place, Moment]], narration: Narration
) -> Iterator[tuple[Place, Moment]]:
    """Where nothing else happens, what any client does over and over is told first and last."""

    def may_be_a_poll(each: tuple[Place, Moment]) -> bool:
        (index, _), moment = each
        if moment.operation is not None or not isinstance(index, int):
            return moment.operation in narration.polls
        return narration.recording.history[index].f in _MAY_RECUR

    for is_polling, alike in groupby(told, may_be_a_poll):
        run = [(place, moment, moment.sentence.partition(", ")[2]) for place, moment in alike]
        totals = Counter(words for *_, words in run if is_polling)
        seen: Counter[str] = Counter()
        for place, moment, words in run:
            seen[words] += 1
            if seen[words] == totals[words] > _MOST_POLLS_TOLD:
                moment.sentence += f" That is the last of {totals[words]:,} times."
            elif seen[words] > 1 and totals[words] > _MOST_POLLS_TOLD:
                continue
            yield place, moment
