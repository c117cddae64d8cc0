"""A delay queue's history, turn by turn. It has the operations of `delivery`, and `listen`.

    send {id, delay_ms}   It may add `period_ms` or `cron`, and `repeat`: see `Schedule`. With
                          `cron` goes `clock_ms`, the wall clock when the send was invoked.
    receive m             An id, or `{id, turn}` to say which turn of a recurring message it is.

The queue took a message in at an unknown moment of its send, so a turn is due within a window.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

import msgspec

from redquake_checkers.delays.schedule import MAX_MS, Schedule
from redquake_checkers.delivery.messages import Mail, Message, id_of
from redquake_checkers.entry import BadHistory
from redquake_checkers.limits import Limits
from redquake_checkers.operations import NEVER, Operation
from redquake_checkers.values import show
from redquake_core.history import NS_PER_MS


class Turn(Message, gc=False):
    send: Operation
    schedule: Schedule
    earliest_ns: int
    latest_ns: int  # `NEVER` if nothing is owed, as after an `info` send
    number: int | None = None  # if the message recurs

    def __str__(self) -> str:
        message = super().__str__()
        return message if self.number is None else f"turn {self.number} of {message}"


@dataclass
class Timetable:
    turns: list[Turn] = field(default_factory=list)
    unscheduled: list[Turn] = field(default_factory=list)  # they came, but are past the last turn


@dataclass(frozen=True)
class Planner:
    """Lays out the turns that are due by `end_ns` or have come, and one more for each message."""

    end_ns: int
    slack_ms: int
    may_repeat: bool  # whether the promise lets a turn come twice
    may_skip: bool  # or not at all
    limits: Limits

    def timetable(self, mail: Mail) -> Timetable:
        timetable = Timetable()
        drained: defaultdict[Hashable, list[tuple[Operation, Any]]] = defaultdict(list)
        for drain in mail.drains:
            for value in drain.value:
                drained[id_of(value)].append((drain, value))
        for message in self.limits.paced(mail.messages.values()):
            if (send := _only_send(message)) is None:
                continue
            schedule = _schedule_of(send)
            if schedule.recurs:
                got = [(each, each.value) for each in message.deliveries if each.f != "drain"]
                self._add_turns(timetable, message.id, send, schedule, got + drained[message.id])
                continue
            earliest_ns = send.call_ns + (schedule.delay_ms - self.slack_ms) * NS_PER_MS
            latest_ns = send.ret_ns + schedule.delay_ms * NS_PER_MS if send.type == "ok" else NEVER
            timetable.turns.append(
                Turn(
                    message.id,
                    message.sends,
                    message.deliveries,
                    send,
                    schedule,
                    earliest_ns,
                    latest_ns,
                )
            )
        return timetable

    def _add_turns(
        self,
        timetable: Timetable,
        id: Hashable,
        send: Operation,
        schedule: Schedule,
        got: list[tuple[Operation, Any]],
    ) -> None:
        deliveries: defaultdict[int, list[Operation]] = defaultdict(list)
        numbers = [_number_in(delivery, value) for delivery, value in got]
        are_numbered = all(numbers)
        if not are_numbered:
            got.sort(key=lambda each: each[0].ret)
            numbers = list(range(1, len(got) + 1))
        for number, (delivery, _) in zip(numbers, got, strict=True):
            deliveries[number].append(delivery)
        first_ns = None
        for number, (earliest_ns, latest_ns) in enumerate(self._windows(send, schedule), 1):
            self.limits.check()
            is_in_the_future = earliest_ns > self.end_ns
            first_ns = earliest_ns if first_ns is None else first_ns
            if not are_numbered:  # the nth to come may be an earlier turn again, or a later one
                earliest_ns = first_ns if self.may_repeat else earliest_ns
                latest_ns = NEVER if self.may_skip else latest_ns
            came = sorted(deliveries.pop(number, []), key=attrgetter("call"))
            timetable.turns.append(
                Turn(id, [send], came, send, schedule, earliest_ns, latest_ns, number)
            )
            if is_in_the_future:
                break
        if are_numbered or not self.may_repeat:
            for number, came in deliveries.items():
                turn = Turn(id, [send], came, send, schedule, earliest_ns, NEVER, number)
                (timetable.turns if schedule.has_turn(number) else timetable.unscheduled).append(
                    turn
                )

    def _windows(self, send: Operation, schedule: Schedule) -> Iterator[tuple[int, int]]:
        clock_ms = send.value["clock_ms"] if schedule.cron else 0
        zero_ns = send.call_ns - clock_ms * NS_PER_MS
        took_ms = -((send.call_ns - send.ret_ns) // NS_PER_MS) if send.type == "ok" else 0
        soonest = schedule.dues_ms(clock_ms - (self.slack_ms if schedule.cron else 0))
        latest = schedule.dues_ms(clock_ms + took_ms + self.slack_ms)
        try:
            for soonest_ms, latest_ms in zip(soonest, latest, strict=True):
                latest_ns = zero_ns + latest_ms * NS_PER_MS if send.type == "ok" else NEVER
                yield zero_ns + (soonest_ms - self.slack_ms) * NS_PER_MS, latest_ns
        except ValueError as error:
            cause = f"the cron line {show(schedule.cron)} cannot be used: {error}"
            raise BadHistory(send.line, cause) from None


def _only_send(message: Message) -> Operation | None:
    sends = [send for send in message.sends if send.type != "fail"]
    if len(sends) > 1:
        cause = f"{message} is sent again; each send needs an id of its own, unless it failed"
        raise BadHistory(sends[1].line, cause)
    return sends[0] if sends else None


def _schedule_of(send: Operation) -> Schedule:
    if type(send.call_ns) is not int:
        raise BadHistory(send.line, "this send needs a time, in whole nanoseconds")
    try:
        schedule = msgspec.convert(send.value, Schedule)
    except msgspec.ValidationError as error:
        raise BadHistory(send.line, f"not a schedule: {error}") from None
    if schedule.repeat and not schedule.recurs:
        raise BadHistory(send.line, "a send with a repeat needs a period_ms above 0, or a cron")
    if schedule.cron is not None:
        clock_ms = send.value.get("clock_ms")
        if schedule.period_ms or not schedule.cron:
            raise BadHistory(send.line, "a send with a cron needs a cron line, and no period_ms")
        if type(clock_ms) is not int or not 0 <= clock_ms <= MAX_MS:
            cause = "a send with a cron needs a clock_ms: the Unix time then, in whole milliseconds"
            raise BadHistory(send.line, cause)
    return schedule


def _number_in(delivery: Operation, value: Any) -> int:
    """0 if it does not say."""
    if (number := value.get("turn") if type(value) is dict else None) is None:
        return 0
    if type(number) is not int or number < 1:
        cause = f"a turn must be a whole number, from 1, not {show(number)}"
        raise BadHistory(delivery.value_line, cause)
    return number
