"""A check that sends whole stories in lockstep with the engine, and leaves the rest to triage."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from redquake_conformance.checks.check import Check
from redquake_conformance.oracle.lockstep.run import ReadBack, Run
from redquake_conformance.story.tags import PLAINEST_TAG
from redquake_reference.slots import key_slot
from redquake_worlds.external.naming import new_prefix


class RunCheck(Check):
    @property
    def tag(self) -> bytes:
        """Its keys must end in this."""
        return PLAINEST_TAG if self.target.is_sharded else b""

    @contextmanager
    def new_run(self, read_back: ReadBack) -> Iterator[Run]:
        search, slot = self.search, key_slot(self.tag)
        run = Run(self.target, search.tally, read_back, search.patience, new_prefix(), slot)
        with closing(run):
            yield run
            run.finish()
        for candidate in search.triage.reproducer.differences_of(run, search.patience):
            self.consider(candidate)
