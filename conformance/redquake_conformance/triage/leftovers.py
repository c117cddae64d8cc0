"""State outside a story's keys, such as subscriptions, that a target keeps from earlier stories.

Once a target has such leftovers, a read of them is wrong with no step before it, and shrinking
drops the steps that made them. Those are the steps after which the lone read answers otherwise.
"""

from collections.abc import Sequence
from dataclasses import replace

from redquake_conformance.oracle.compare import WRONG_VALUE
from redquake_conformance.oracle.difference import Difference
from redquake_conformance.oracle.lockstep.run import ReadBack
from redquake_conformance.story.steps import Step, keys_of
from redquake_conformance.triage.reproducer import Reproducer, Trial
from redquake_conformance.triage.simplifying import as_plainly_sent, simpler
from redquake_core.reducer import reduce

# For leftovers of a run before the one that showed them.
_USUAL_SOURCES = ((b"SUBSCRIBE", b"ch1"), (b"PSUBSCRIBE", b"ch*"), (b"SSUBSCRIBE", b"ch1"))
_RUN_AGAIN = "if the reply is right, close the connections and do it again with other names"


def with_its_source(
    found: Difference, run: Sequence[Step], reproducer: Reproducer, seconds: float
) -> Difference:
    """`found` is shrunk from `run`."""
    if found.mismatch != WRONG_VALUE or keys_of(found.culprit) or found.read:
        return found
    trial = Trial(ReadBack.NONE, reproducer.hasty, finishes=False)

    def showing(steps: Sequence[Step]) -> Difference | None:
        differences = reproducer.run(steps, trial)
        return next((each for each in differences if each.culprit == found.culprit), None)

    def leftovers() -> list[str]:
        alone = showing([Step(0, found.culprit)])
        if alone is None:
            return []
        items = alone.actual if isinstance(alone.actual, list) else [alone.actual]
        return sorted(repr(item).replace(alone.prefix.decode(), "") for item in items)

    def leaves_more(steps: Sequence[Step]) -> bool:
        before = leftovers()
        reproducer.run(steps, trial)
        return leftovers() != before

    if not leftovers() or leaves_more(found.steps):
        return found
    sources = [as_plainly_sent(run), *([Step(0, command)] for command in _USUAL_SOURCES)]
    source = next(filter(leaves_more, sources), None)
    if source is None:
        return found
    steps = reduce(source, leaves_more, simpler=simpler, seconds=seconds)
    clients = list(dict.fromkeys(step.client for step in steps))
    story = [step._replace(client=clients.index(step.client)) for step in steps]
    again = showing([*story, Step(len(clients), found.culprit)])
    return replace(again, remarks=[_RUN_AGAIN]) if again else found
