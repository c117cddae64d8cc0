"""The systematic pass that begins a search, so that simple bugs are not left to luck."""

from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import closing
from functools import cached_property
from itertools import zip_longest

from redquake_conformance.checks.check import Check
from redquake_conformance.generate.dry_runs import KeySharing, loses_track
from redquake_conformance.generate.effects import EffectCase, Effects, Setting
from redquake_conformance.generate.pairs import BASIC_TURN, Case, Context, cases_by_turn
from redquake_conformance.oracle.difference import Difference
from redquake_conformance.oracle.lockstep.run import ReadBack, Run
from redquake_conformance.story.steps import EMPTY_KEY, Step, name_of
from redquake_conformance.story.tags import PLAINEST_TAG
from redquake_conformance.triage.causes import ANY_COMMAND
from redquake_reference.slots import key_slot
from redquake_worlds.external.naming import new_prefix

AnyCase = Case | EffectCase

_UNTAGGED_ENDING = b":apart"  # some hashes put keys that differ only at their end on one shard
_CASES_IN_A_RUN = 40
_PLAIN_BATCHES_BETWEEN_EFFECTS = 4
_RUNS_IN_A_TURN = 20  # where the budget is a count, these count as one run


class Pairs(Check):
    """Cases share a run. If it differs, each is run again alone."""

    name = "pairs"
    weight = 104.0
    runs_in_every_job = is_finite = True

    @cached_property
    def _batches(self) -> deque[list[AnyCase]]:
        command_set, (job, jobs) = self.search.command_set, self.search.share
        turns: defaultdict[float, list[list[AnyCase]]] = defaultdict(list)
        syntaxes = [each for group in command_set.groups for each in command_set.of(group)]
        basic: list[Case] = []
        for syntax in syntaxes:
            by_turn = cases_by_turn(syntax, command_set)
            basic += by_turn.pop(BASIC_TURN, [])
            for turn, cases in by_turn.items():
                turns[turn / 4 if syntax.is_new else turn] += _batched(cases)
        plain = [batch for turn in sorted(turns) for batch in turns[turn]]
        batches = _batched(basic) + _mixed(plain, _effect_batches(Effects(command_set)))
        if not job:
            self.search.tally.cases_planned = sum(map(len, batches))
        return deque(batches[job::jobs])

    @cached_property
    def _sharing(self) -> KeySharing:
        return KeySharing(self.target)

    @property
    def has_work(self) -> bool:
        return bool(self._batches)

    @property
    def notes(self) -> list[str]:
        tally = self.search.tally
        done, planned = tally.cases_compared, tally.cases_planned
        if not planned:
            return []
        note = f"Systematic pass: {done:,} of {planned:,} cases compared ({100 * done // planned}%)"
        if unreached := planned - tally.cases_tried:
            return [f"{note}; {unreached:,} were not reached."]
        return [f"{note}; the rest could not be sent or judged." if done < planned else f"{note}."]

    def take_turn(self) -> None:
        for _ in self.search.turn(_RUNS_IN_A_TURN):
            self._try(self._batches.popleft())
            if not self._batches:
                return

    def _try(self, cases: list[AnyCase]) -> None:
        tally = self.search.tally
        compared, differences = self._run(cases)
        if cases[1:] and not (compared or differences):
            sure = [c for c in cases if not loses_track([*c.setup, c.command], self.target)]
            if 0 < len(sure) < len(cases):
                tally.cases_tried += len(cases) - len(sure)
                self._try(sure)
                return
        # Some targets get a type or an error wrong in most runs, which then go on all the same.
        is_clear = not any(each.ends_run or not self._is_widespread(each) for each in differences)
        again = [] if len(cases) == 1 else [c for c in cases if not is_clear or c not in compared]
        tally.cases_tried += len(cases) - len(again)
        tally.cases_compared += len(compared) if is_clear or not again else 0
        for case in again:
            if self.search.is_over and (is_clear or not differences):
                return
            compared, found = self._run([case])
            tally.cases_tried += 1
            tally.cases_compared += len(compared)
            if found:
                differences = []
            for candidate in found:
                self.consider(candidate)
        for candidate in differences:  # no case shows them alone
            self.consider(candidate)

    def _run(self, cases: list[AnyCase]) -> tuple[set[AnyCase], list[Difference]]:
        """Those that were compared, and what differed."""
        target, is_alone = self.target, len(cases) == 1
        tag = PLAINEST_TAG if target.is_sharded else b""
        ending = _UNTAGGED_ENDING if _is_across_shards(cases[0]) else tag
        parts = {
            case: steps
            for number, case in zip(self._sharing.numbers(cases), cases, strict=True)
            if target.can_send(case.syntax.name) and not self._is_avoided(case)
            for steps in [case.steps((b"" if is_alone else b"%d" % number) + ending)]
            if all(map(self._can_send, steps[0]))
        }
        if not parts:
            return set(), []
        in_turn = is_alone or EMPTY_KEY in cases[0].command
        read_back = ReadBack.NAMED if in_turn else ReadBack.NONE
        patience = self.search.patience
        run = Run(target, self.search.tally, read_back, patience, new_prefix(), key_slot(tag))
        with closing(run):
            opening = dict.fromkeys(step for case in parts for step in case.opening)
            if in_turn:
                run.execute(opening)
                for setup, tests in parts.values():
                    run.execute([*_together(setup)[:-1], *setup[-1:], *tests])
            else:
                setups = dict.fromkeys(tuple(setup) for setup, _ in parts.values())
                run.execute(_together([step for setup in setups for step in setup]))
                run.execute(opening)
                tests = [step for _, steps in parts.values() for step in steps]
                # A crash loses all the replies to its write, and only a restart lets us ask again.
                run.execute(_together(tests) if target.process else tests)
            run.finish()
        sent = {step[:2] for step in run.steps} if run.judged and not run.disturbed else set()
        compared = {case for case in parts if all(step[:2] in sent for step in parts[case][1])}
        return compared, self.search.triage.reproducer.differences_of(run, patience)

    def _is_widespread(self, found: Difference) -> bool:
        case = self.search.triage.casebook.resembling(found)
        return case is not None and case.cause.command == ANY_COMMAND

    def _can_send(self, step: Step) -> bool:
        return self.target.can_send(name_of(step.command))

    def _is_avoided(self, case: AnyCase) -> bool:
        avoided = self.target.avoided_options.get(case.syntax.name, ())
        return any(option.encode() in map(bytes.upper, case.command) for option in avoided)


def _is_across_shards(case: AnyCase) -> bool:
    return isinstance(case, EffectCase) and case.audience.setting is Setting.ACROSS_SHARDS


def _together(steps: Sequence[Step]) -> list[Step]:
    return [type(step)(step.client, step.command, 0, True) for step in steps]


def _effect_batches(effects: Effects) -> list[list[AnyCase]]:
    """Every round has its first forms tried before any has its last."""
    delayed = [
        (cases[at].delay * factor, at, [*cases[at : at + _CASES_IN_A_RUN]])
        for factor, rounds in ((1, effects.likeliest()), (3, effects.further()))
        for cases in rounds
        for at in range(0, len(cases), _CASES_IN_A_RUN)
    ]
    return [[*batch] for *_, batch in sorted(delayed, key=lambda each: each[:2])]


def _mixed(plain: list[list[AnyCase]], effects: list[list[AnyCase]]) -> list[list[AnyCase]]:
    """A batch of effects costs as much as several others."""
    several = [iter(plain)] * _PLAIN_BATCHES_BETWEEN_EFFECTS
    return [batch for turn in zip_longest(*several, effects) for batch in turn if batch]


def _in_runs(cases: Sequence[AnyCase]) -> list[list[AnyCase]]:
    return [[*cases[at : at + _CASES_IN_A_RUN]] for at in range(0, len(cases), _CASES_IN_A_RUN)]


def _batched(cases: list[Case]) -> list[list[AnyCase]]:
    shared = [case for case in cases if not case.needs_own_run]
    shared.sort(key=lambda case: case.context is Context.RESP3)  # a write has one client
    batches = [
        batch
        for has_empty_key in (False, True)
        for batch in _in_runs([c for c in shared if (EMPTY_KEY in c.command) == has_empty_key])
    ]
    alone: list[list[AnyCase]] = [[case] for case in cases if case.needs_own_run]
    return batches + alone
