"""`delivery`: messages arrive at most once, at least once or exactly once, and perhaps in order."""

from typing import Literal, get_args

from redquake_checkers.checker import FLAG, Checker, Settings, Shape, Term
from redquake_checkers.delivery.counting import duplicate, lost, missing, never_sent
from redquake_checkers.delivery.messages import NOT_JUDGED, QUERIES, SHAPES, Mail, follow_messages
from redquake_checkers.delivery.order import out_of_order
from redquake_checkers.judgement import Judgement
from redquake_checkers.limits import Limits
from redquake_checkers.operations import Operation
from redquake_checkers.witness import listed
from redquake_core.text import counted

METHOD = "message by message"

Promise = Literal["at-most-once", "at-least-once", "exactly-once"]

_PROMISES = get_args(Promise)


def judge_delivery(mail: Mail, limits: Limits, *, promise: Promise, ordered: bool) -> Judgement:
    messages = list(mail.messages.values())
    findings = [never_sent(limits.paced(messages))]
    if promise != "at-least-once":
        findings.append(duplicate(limits.paced(messages)))
    if ordered:
        findings.append(out_of_order(mail, limits))
    awaited = [] if promise == "at-most-once" else missing(limits.paced(messages))
    if mail.drains and (gone := missing(awaited, sent_before=mail.drains[-1].call)):
        findings.append(lost(mail, gone))
    judgement = Judgement.of(list(filter(None, findings)), METHOD)
    if judgement.findings:
        return judgement
    still_out = counted(len(awaited), "message")
    if awaited and not mail.drains:
        doubt = f"{still_out} had not come, and no drain emptied the queue"
        return Judgement.unknown(doubt, METHOD)
    if not any(message.deliveries for message in messages):
        return Judgement.unknown("no message was delivered")
    if awaited:
        judgement.reason = f"but the last drain began too soon for {still_out}"
    return judgement


def _judge(operations: list[Operation], settings: Settings) -> Judgement:
    mail = follow_messages(operations, settings.limits)
    return judge_delivery(mail, settings.limits, **settings.terms)


CHECKER = Checker(
    judge=_judge,
    shapes=SHAPES,
    queries=QUERIES,
    valueless=NOT_JUDGED,
    terms={
        "promise": Term(Shape(lambda value: value in _PROMISES, listed(_PROMISES, "or"))),
        "ordered": Term(FLAG, default=False),
    },
)
