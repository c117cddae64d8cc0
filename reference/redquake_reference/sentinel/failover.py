"""One attempt to replace a primary: be elected, choose a replica, promote it, tell the rest."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from redquake_reference.sentinel.instance import DataNode

if TYPE_CHECKING:
    from redquake_reference.sentinel.watch import Watch

_STALE_AFTER_DOWN_AFTERS = 10


class Failover:
    def __init__(self, watch: Watch, *, is_forced: bool = False) -> None:
        """A forced one needs no primary to be down, and no votes."""
        self._watch = watch
        self._is_forced = is_forced
        self.news = asyncio.Event()  # set when a vote or a report arrives
        self._task = watch.loop.create_task(self._run())

    def cancel(self) -> None:
        self._task.cancel()

    async def _run(self) -> None:
        watch = self._watch
        if self._is_forced or await self._is_first():
            epoch = watch.sentinel.epoch + 1
            watch.give_vote(watch.sentinel.id, epoch)
            watch.tell("+try-failover", watch.primary)
            if (reason := await self._attempt(epoch)) is not None:
                watch.tell(f"-failover-abort-{reason}", watch.primary)
        watch.failover = None

    async def _is_first(self) -> bool:
        """Each waits a random while, so that votes are seldom split."""
        watch = self._watch
        delay_ms = watch.sentinel.host.random.uniform(0, watch.settings.alert_period_ms)
        await asyncio.sleep(delay_ms / 1000)
        return watch.is_objectively_down and watch.loop.time() >= watch.next_attempt_s

    async def _attempt(self, epoch: int) -> str | None:
        watch = self._watch
        if not (self._is_forced or await self._win_election(epoch)):
            return "not-elected"
        watch.tell("+elected-leader", watch.primary)
        replica = await self._choose()
        if replica is None:
            return "no-good-slave"
        if not self._is_forced and not watch.has_lost_primary():
            return "master-is-back"  # to replace it now would only lose writes
        watch.tell("+selected-slave", replica)
        if not await self._promote(replica):
            return "slave-timeout"
        watch.tell("+promoted-slave", replica)
        watch.tell("+failover-end", watch.primary)
        watch.switch(replica.address, epoch)
        for other in watch.replicas.values():
            if other.is_up:
                other.reconfigure(replica.address)
        return None

    async def _win_election(self, epoch: int) -> bool:
        watch = self._watch
        mine = (watch.sentinel.id, epoch)
        return await self._until(
            lambda: (
                1 + sum(peer.vote == mine for peer in watch.peers.values()) >= watch.votes_needed
            ),
            asking=lambda: watch.ask_peers(*mine),
            timeout_ms=watch.settings.failover_timeout_ms,
        )

    async def _choose(self) -> DataNode | None:
        """By what the replicas say now: an older offset may be short of writes."""
        watch, began_s = self._watch, self._watch.loop.time()

        def unheard() -> list[DataNode]:
            replicas = watch.replicas.values()
            return [r for r in replicas if r.down_since_s is None and r.report_asked_s < began_s]

        def poll() -> None:
            for replica in unheard():
                replica.poll(watch.take_report)

        patience_ms = min(watch.settings.down_after_ms, watch.settings.failover_timeout_ms / 2)
        await self._until(lambda: not unheard(), asking=poll, timeout_ms=patience_ms)
        return next((each for each in candidates(watch) if each.report_asked_s >= began_s), None)

    async def _promote(self, replica: DataNode) -> bool:
        watch, began_s = self._watch, self._watch.loop.time()

        def order() -> None:
            replica.reconfigure(None)
            replica.poll(watch.take_report)

        def is_promoted() -> bool:
            report = replica.report
            return replica.report_asked_s >= began_s and report is not None and not report.follows

        return await self._until(is_promoted, order, watch.settings.failover_timeout_ms)

    async def _until(
        self, is_done: Callable[[], bool], asking: Callable[[], None], timeout_ms: float
    ) -> bool:
        """Asks again in each period, since a connection may have been lost."""
        loop, period_s = self._watch.loop, self._watch.settings.alert_period_ms / 1000
        deadline_s = loop.time() + timeout_ms / 1000
        while loop.time() < deadline_s:
            asking()
            with suppress(TimeoutError):
                async with asyncio.timeout(period_s):
                    while not is_done():
                        self.news.clear()
                        await self.news.wait()
                    return True
        return False


def candidates(watch: Watch) -> list[DataNode]:
    """The replicas that may be promoted, the best first."""
    primary, ranked = watch.primary, []
    down_s = 0 if primary.down_since_s is None else watch.loop.time() - primary.down_since_s
    allowed_s = down_s + _STALE_AFTER_DOWN_AFTERS * watch.settings.down_after_ms / 1000
    for replica in watch.replicas.values():
        report = replica.report
        if report is None or not replica.is_up or report.priority == 0:
            continue
        if report.unlinked_s is None:
            is_unfit = report.offset == 0  # it has never had any data
        else:  # a primary that has become a replica may have no linked replica left
            is_unfit = report.unlinked_s > allowed_s and primary.astray_since_s is None
        # An offset in another history, such as that of an old primary, says nothing.
        has_followed = report.follows == primary.address and report.unlinked_s is not None
        has_history = primary.report and primary.report.history_id == report.history_id
        rank = (not (has_followed or has_history), report.priority, -report.offset, report.run_id)
        if not is_unfit:
            ranked.append((rank, replica))
    return [replica for _, replica in sorted(ranked, key=lambda entry: entry[0])]
