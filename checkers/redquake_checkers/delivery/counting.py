"""Messages that came too seldom, too often, or out of nowhere."""

from collections.abc import Iterable
from operator import attrgetter

from redquake_checkers.delivery.messages import Mail, Message
from redquake_checkers.operations import NEVER, Operation
from redquake_checkers.witness import finding, listed, named
from redquake_core.check import CheckFinding
from redquake_core.text import counted

_MAX_SHOWN = 3

_returning = attrgetter("ret")


def never_sent(messages: Iterable[Message]) -> CheckFinding | None:
    for message in messages:
        if not message.deliveries:
            continue
        first = min(message.deliveries, key=_returning)
        if not _sends_behind(message, first):
            sentences = [f"{named(first)} got {message}, which nobody had sent."]
            tries = message.sends[:_MAX_SHOWN]
            sentences += [
                f"{named(send)} {'was refused' if send.type == 'fail' else 'began only later'}."
                for send in tries
            ]
            return finding("never-sent", sentences, tries, culprit=first)
    return None


def duplicate(messages: Iterable[Message]) -> CheckFinding | None:
    """Each delivery needs a send of its own."""
    for message in messages:
        if len(message.deliveries) < 2:
            continue
        sends = [send for send in message.sends if send.type != "fail"]
        deliveries = sorted(message.deliveries, key=_returning)
        for earlier, delivery in enumerate(deliveries):
            if earlier == len(sends) or delivery.ret < sends[earlier].call:
                if earlier:
                    return _duplicate(message, deliveries[: earlier + 1])
                break  # it was never sent
    return None


def missing(messages: Iterable[Message], sent_before: int = NEVER) -> list[Message]:
    """Those with fewer deliveries than sends that had succeeded before this index."""
    return [
        message
        for message in messages
        if len(message.deliveries) < len(message.sends)
        and len(message.deliveries) < sum(send.ret < sent_before for send in message.sends)
    ]


def lost(mail: Mail, messages: list[Message]) -> CheckFinding:
    """Of messages that are `missing` since before the last drain."""
    message, drain = messages[0], mail.drains[-1]
    sends = [send for send in message.sends if send.ret < drain.call]
    came = message.deliveries
    only = f"came only {_times(len(came))}" if came else "never came"
    sentences = [
        f"The queue accepted {message} from {listed([named(send) for send in sends])}.",
        f"{drain} began later and left the queue empty, yet {message} {only}.",
    ]
    suspects = [each for each in mail.cut_short if each.call < drain.call]
    suspects = [each for each in suspects if (each.completion or NEVER) > sends[0].call][:1]
    sentences += [f"{each} may have taken it, but got no answer." for each in suspects]
    if others := messages[1:]:
        sentences.append(f"{counted(len(others), 'other message')} went missing too.")
    shown = [*sends[:_MAX_SHOWN], *came[:_MAX_SHOWN], *suspects]
    more = [*sends[_MAX_SHOWN:], *came[_MAX_SHOWN:]]
    return finding("lost", sentences, shown, culprit=drain, more=more)


def _sends_behind(message: Message, delivery: Operation) -> list[Operation]:
    return [send for send in message.sends if send.type != "fail" and send.call < delivery.ret]


def _duplicate(message: Message, deliveries: list[Operation]) -> CheckFinding:
    *earlier, last = deliveries
    sends = _sends_behind(message, last)
    receivers = listed(list(dict.fromkeys(map(named, deliveries))))
    sentences = [
        f"{receivers} got {message} {_times(len(deliveries))} in all.",
        f"By then it had been sent {_times(len(sends))}.",
    ]
    shown = [*sends[-_MAX_SHOWN:], *earlier[-_MAX_SHOWN:]]
    more = [*sends[:-_MAX_SHOWN], *earlier[:-_MAX_SHOWN]]
    return finding("duplicate", sentences, shown, culprit=last, more=more)


def _times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")
