"""A message overtakes another if it was surely sent later, and surely first delivered sooner.

One operation is surely before another if it returned before the other began, and a drain got its
messages in the order of its list. A message that was sent more than once has no place in the order.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from redquake_checkers.delivery.messages import Mail, Message, id_of
from redquake_checkers.limits import Limits
from redquake_checkers.operations import Operation
from redquake_checkers.witness import finding, named
from redquake_core.check import CheckFinding


class _Arrival(NamedTuple):
    delivery: Operation
    send: Operation
    message: Message


def out_of_order(mail: Mail, limits: Limits) -> CheckFinding | None:
    firsts, returns = [], []
    for message in limits.paced(mail.messages.values()):
        if message.deliveries and (send := _only_send(message)):
            arrivals = [_Arrival(delivery, send, message) for delivery in message.deliveries]
            firsts.append(arrivals[0])
            returns += arrivals
    firsts.sort(key=lambda arrival: arrival.delivery.call)
    returns.sort(key=lambda arrival: arrival.delivery.ret)
    for overtaken, overtaker in _between_receives(limits.paced(firsts), returns):
        return _out_of_order(overtaken, overtaker)
    for drain in mail.drains:
        for overtaken, overtaker in _within(drain, mail, limits):
            return _out_of_order(overtaken, overtaker)
    return None


def _only_send(message: Message) -> Operation | None:
    sends = [send for send in message.sends if send.type != "fail"]
    return sends[0] if len(sends) == 1 else None


def _between_receives(
    firsts: Iterable[_Arrival], returns: list[_Arrival]
) -> Iterator[tuple[_Arrival, _Arrival]]:
    newest = None  # of all that have surely arrived, the one whose send began last
    arrived = 0
    for first in firsts:
        while (arrival := returns[arrived]).delivery.ret < first.delivery.call:
            if newest is None or arrival.send.call > newest.send.call:
                newest = arrival
            arrived += 1
        if newest is not None and first.send.ret < newest.send.call:
            yield first, newest


def _within(drain: Operation, mail: Mail, limits: Limits) -> Iterator[tuple[_Arrival, _Arrival]]:
    newest = None
    for id in limits.paced(dict.fromkeys(map(id_of, drain.value))):
        message = mail.messages[id]
        if (send := _only_send(message)) is None:
            continue
        if newest is None or send.call > newest.send.call:
            newest = _Arrival(drain, send, message)
        elif send.ret < newest.send.call and all(
            each is drain or each.call > drain.ret for each in message.deliveries
        ):
            yield _Arrival(drain, send, message), newest


def _out_of_order(overtaken: _Arrival, overtaker: _Arrival) -> CheckFinding:
    older, newer = overtaken.message, overtaker.message
    if overtaken.delivery is overtaker.delivery:
        arrived = f"Yet {overtaken.delivery} got {newer} before {older}, which nobody had got."
    else:
        arrived = (
            f"Yet {overtaker.delivery} had got {newer} before {overtaken.delivery} began, "
            f"which was the first to get {older}."
        )
    sent = f"{named(overtaken.send)} returned before {named(overtaker.send)} began"
    return finding(
        "out-of-order",
        [f"{sent}, so {older} was ahead of {newer}.", arrived],
        [overtaken.send, overtaker.send, overtaker.delivery],
        culprit=overtaken.delivery,
    )
