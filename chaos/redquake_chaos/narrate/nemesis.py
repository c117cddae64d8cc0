"""What the nemesis did and saw: faults, their consequences, resharding and elections."""

from operator import itemgetter

from redquake_chaos.narrate.fault_wording import FaultWords
from redquake_chaos.narrate.narration import NEVER, Narration, Stretch, place_of
from redquake_chaos.narrate.phrases import spoken_host
from redquake_chaos.narrate.reshard_wording import milestone_words
from redquake_chaos.recording import is_record
from redquake_checkers.values import show
from redquake_core.chaos import EVERY_LANE
from redquake_core.history import (
    CLIENT_ERROR,
    CLIENT_STUCK,
    EFFECT,
    HEALED,
    NEMESIS,
    NO_PROGRESS,
    NODE_DIED,
    WORKER_ENDED,
    WORKER_RESTARTED,
)
from redquake_core.steps import OPERATOR, Delay, DropReply, LastingFault
from redquake_worlds.resharding import Began, Ended
from redquake_worlds.systems import ElectedRole


def tell_faults(narration: Narration) -> None:
    for strike, began in narration.recording.began.items():
        words = FaultWords(strike, narration.recording.system)
        on_a_connection = isinstance(strike.fault, Delay | DropReply)
        lanes = (strike.sender,) if on_a_connection and strike.sender else strike.fault.hosts
        narration.say(place_of(began), lanes[0], "fault", strike.fault.kind, words.begins())
        if ended := narration.recording.ended.get(strike):
            narration.say(place_of(ended), lanes[0], "note", *words.ends())
        if ended or isinstance(strike.fault, LastingFault):
            end = place_of(ended) if ended else NEVER
            narration.stretches += [Stretch(lane, "fault", place_of(began), end) for lane in lanes]


def tell_incidents(narration: Narration) -> None:
    for event in narration.recording.history:
        if event.process != NEMESIS:
            continue
        if event.f == HEALED:
            healed = "no fault is left, and all that was sent has arrived"
            narration.say(place_of(event), EVERY_LANE, "note", "all healed", healed)
        elif event.f == NODE_DIED:
            node = event.value["host"]
            narration.say(place_of(event), node, "culprit", "dies", f"{spoken_host(node)} dies")
        elif event.f == EFFECT and not is_record(event):
            host, kind, call = itemgetter("host", "kind", "call")(event.value)
            narration.say(place_of(event), host, "note", kind, f"{spoken_host(host)} calls {call}")
        elif event.f == EFFECT:
            host, kind, value = itemgetter("host", "kind", "value")(event.value)
            what = kind if value is None else f"{kind} {show(value)}"
            narration.say(
                place_of(event), host, "note", kind, f"{spoken_host(host)} records {what}"
            )
        elif event.f in (CLIENT_ERROR, CLIENT_STUCK):
            host = event.value["host"]
            fate = f"raises {event.error}" if event.f == CLIENT_ERROR else "is still waiting"
            narration.say(place_of(event), host, "culprit", "fails", f"{spoken_host(host)} {fate}")
        elif event.f in (WORKER_ENDED, WORKER_RESTARTED):
            host, label = event.value["host"], "ends" if event.error else "restarts"
            words = f"{spoken_host(host)} {(event.error or label).rstrip('.')}"
            narration.say(place_of(event), host, "note", label, words)
        elif event.f == NO_PROGRESS:
            stuck = "there is still no answer"
            narration.say(place_of(event), EVERY_LANE, "culprit", "no progress", stuck)


def tell_resharding(narration: Narration) -> None:
    milestones = narration.recording.milestones
    ends = (place_of(event) for event, milestone in milestones if isinstance(milestone, Ended))
    for event, milestone in milestones:
        lane, label, words = milestone_words(milestone, narration.recording.system)
        begins = isinstance(milestone, Began)
        narration.say(place_of(event), lane, "fault" if begins else "note", label, words)
        if begins:
            narration.stretches.append(
                Stretch(OPERATOR, "fault", place_of(event), next(ends, NEVER))
            )


def tell_elections(narration: Narration) -> None:
    for elected_role in narration.recording.system.elected_roles:
        _tell_elections_to(narration, elected_role)


def _tell_elections_to(narration: Narration, elected_role: ElectedRole) -> None:
    elections = [
        e for e in narration.recording.elections if e.value["host"] in elected_role.candidates
    ]
    ends = [*map(place_of, elections[1:]), NEVER]
    for event, end in zip(elections, ends, strict=False):
        node = event.value["host"]
        narration.stretches.append(Stretch(node, "office", place_of(event), end))
        verb = "is the" if event is elections[0] else "is elected"
        where = f" of {spoken_host(elected_role.shard)}" if elected_role.shard else ""
        words = f"{spoken_host(node)} {verb} {elected_role.title}{where}"
        narration.say(place_of(event), node, "election", elected_role.title, words)
