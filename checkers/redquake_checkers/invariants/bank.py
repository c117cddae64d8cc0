"""`bank`: every read of all the accounts has the same total, and by default no overdraft."""

from collections import Counter
from typing import Any

from redquake_checkers.checker import FLAG, Checker, Settings, Shape, Term
from redquake_checkers.invariants.amounts import Amount, exact
from redquake_checkers.judgement import Judgement
from redquake_checkers.operations import Operation
from redquake_checkers.values import SEQUENCES, is_number, show
from redquake_checkers.witness import finding, named
from redquake_core.check import CheckFinding
from redquake_core.text import counted

METHOD = "totals"


def _balances(value: Any) -> dict[Any, Any]:
    return value if isinstance(value, dict) else dict(enumerate(value))


def _are_balances(value: Any) -> bool:
    return isinstance(value, (dict, *SEQUENCES)) and all(
        balance is None or is_number(balance) for balance in _balances(value).values()
    )


def _total(value: Any) -> Amount:
    if is_number(value):
        return exact(value)
    return sum(exact(balance or 0) for balance in _balances(value).values())


def _judge(operations: list[Operation], settings: Settings) -> Judgement:
    reads = [op for op in operations if op.f == "read" and op.type == "ok"]
    if not reads:
        return Judgement.unknown("no read succeeded")
    totals = [_total(read.value) for read in settings.limits.paced(reads)]
    may_overdraw = settings.terms["negative_balances"]
    odd_balances: dict[str, CheckFinding] = {}
    for read in settings.limits.paced(reads):
        for account, balance in _balances(read.value).items():
            if balance is not None and (balance >= 0 or may_overdraw):
                continue
            anomaly = "nil-balance" if balance is None else "negative-balance"
            if anomaly not in odd_balances:
                sentence = f"{named(read)} found {show(balance)} in account {show(account)}."
                odd_balances[anomaly] = finding(anomaly, [sentence], culprit=read)
    wrong = _wrong_total(reads, totals, settings.initial)
    if not wrong and not any(read.value for read in reads):
        return Judgement.unknown("no read found an account")
    judgement = Judgement.of([*([wrong] if wrong else []), *odd_balances.values()], METHOD)
    if not judgement.findings and len(reads) == 1 and settings.initial is None:
        return Judgement.unknown("one read has no total to be compared with; give --initial")
    return judgement


def _wrong_total(reads: list[Operation], totals: list[Amount], initial: Any) -> CheckFinding | None:
    expected = Counter(totals).most_common(1)[0][0] if initial is None else _total(initial)
    wrong = [number for number, total in enumerate(totals) if total != expected]
    if not wrong:
        return None
    culprit = reads[wrong[0]]
    examples = [reads[totals.index(expected)]] if initial is None else []
    basis = f"{named(examples[0])} adds up to" if examples else "The bank began with"
    sentences = [
        f"{basis} {expected}, and transfers only move money.",
        f"{named(culprit)} adds up to {totals[wrong[0]]}.",
        f"{counted(len(wrong), 'read')} of {len(reads):,} had a total other than {expected}.",
    ]
    states = [f"a total of {expected}"]
    return finding("wrong-total", sentences, examples, culprit=culprit, states=states)


CHECKER = Checker(
    judge=_judge,
    shapes={"read": Shape(_are_balances, "a map from account to balance"), "transfer": None},
    queries={"read"},
    valueless={"transfer"},
    needs_order=False,
    terms={"negative_balances": Term(FLAG, default=False)},
    initial=Shape(
        lambda value: is_number(value) or _are_balances(value), "the total, or the balances"
    ),
)
