"""Runs the search to a verdict, and cuts a failure down to a proof that a person can read."""

import math
from contextlib import suppress
from dataclasses import replace

from redquake_checkers.judgement import Judgement
from redquake_checkers.limits import LimitReached, Limits
from redquake_checkers.linearizability.excerpt import Excerpt
from redquake_checkers.linearizability.machine import Effect, Machine, Step
from redquake_checkers.linearizability.search import Search, Stalled
from redquake_checkers.operations import NEVER, Operation
from redquake_checkers.witness import NOT_LINEARIZABLE, finding, listed, named
from redquake_core.check import CheckFinding
from redquake_core.text import counted

METHOD = "search"

_FIRST_PATIENCE = 5_000
_SHORTENING_S = 2.0
_MAX_OPERATIONS_NAMED = 8


def decide(machine: Machine, steps: list[Step], limits: Limits) -> Judgement:
    """`steps` are in order of invocation."""
    whole = Excerpt(machine, steps, machine.initial)
    search = Search(machine, steps, machine.initial, limits, reuse=False)
    patience = _FIRST_PATIENCE + len(steps) // 4
    proof = None
    while proof is None:
        try:
            if search.run(patience):
                return Judgement.of([], METHOD)
        except Stalled:
            # Before trying every order of all that came earlier, see if the fault is local.
            proof = _shortest_ending(whole, search.obstacle, limits, patience, max_moves=patience)
            patience *= 2
        else:
            proof = whole.until(search.obstacle), search
    with suppress(LimitReached), limits.within(_SHORTENING_S):
        proof = _shortest_ending(proof[0], proof[1].obstacle, limits, patience) or proof
        proof = _with_fewer_reads(*proof, limits, patience)
    return Judgement.of([_explain(*proof)], METHOD)


def _shortest_ending(
    excerpt: Excerpt, obstacle: Step, limits: Limits, patience: int, max_moves: float = math.inf
) -> tuple[Excerpt, Search] | None:
    moves = 0
    with suppress(Stalled):  # a longer one would stall too
        for ending in excerpt.endings(obstacle):
            if len(ending.steps) > patience or moves > max_moves:
                break
            if (search := ending.search(limits, patience)).has_failed:
                return ending.until(search.obstacle), search
            moves += search.moves
    return None


def _with_fewer_reads(
    excerpt: Excerpt, failed: Search, limits: Limits, patience: int
) -> tuple[Excerpt, Search]:
    """Leaving out a read only allows more orders, so what still fails is still a proof."""
    reads = [step.call for step in excerpt.steps if step.effect is Effect.READ]
    batches = [[call for call in reads if call != failed.obstacle.call]]
    with suppress(LimitReached, Stalled):
        while batches and (batch := batches.pop()):
            dropped = set(batch)
            fewer = replace(excerpt, steps=[s for s in excerpt.steps if s.call not in dropped])
            if (search := fewer.search(limits, patience)).has_failed:
                excerpt, failed = fewer, search
            elif half := len(batch) // 2:
                batches += [batch[half:], batch[:half]]
    return excerpt, failed


def _explain(excerpt: Excerpt, failed: Search) -> CheckFinding:
    describe, anchor = excerpt.machine.describe, excerpt.anchor
    culprit = failed.obstacle.operation
    states = sorted({describe(state) for state in failed.states_met()})
    others = _most_telling_first(list(filter(failed.could_matter, excerpt.steps)), culprit)
    shown = sorted(others[:_MAX_OPERATIONS_NAMED], key=lambda operation: operation.call)
    start = f"After {named(anchor.operation)}" if anchor else "At the start"
    sentences = [f"{start}, the state is {describe(excerpt.start)}."]
    if others:
        names = [named(operation) for operation in shown]
        if unshown := len(others) - len(shown):
            names.append(counted(unshown, "earlier operation"))
        sentences.append(
            f"From there until {culprit} returned, the state depends only on "
            f"{listed(names, most=len(names))}."
        )
    else:
        sentences.append(f"Nothing else can have changed it before {culprit} returned.")
    sentences.append(
        f"{named(culprit)} cannot be placed: in every legal order, the state that it meets is "
        f"{listed(states, 'or')}."
    )
    return finding(
        NOT_LINEARIZABLE,
        sentences,
        [anchor.operation, *shown] if anchor else shown,
        culprit=culprit,
        states=states,
        more=others[_MAX_OPERATIONS_NAMED:],
    )


def _most_telling_first(steps: list[Step], culprit: Operation) -> list[Operation]:
    def last_heard(step: Step) -> int:
        return step.call if step.ret == NEVER else step.ret

    latest_first = sorted(steps, key=last_heard, reverse=True)
    operations = {step.operation.call: step.operation for step in latest_first}
    del operations[culprit.call]
    return list(operations.values())
