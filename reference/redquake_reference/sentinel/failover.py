"""One attempt to replace a primary: be elected, choose a replica, promote it, tell the rest."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from redquake_reference.sentinel.instance import DataNode

if TYPE_CHECKING:
    from redquake_reference.sentinel.watch import Watch

URGENT_INFO_PERIOD_MS = 1000  # how often replicas are asked while the primary is down

_STALE_AFTER_DOWN_AFTERS = 10
_FRESH_FOR_S = 5  # a replica's last answer, and its last report while the primary is down
_FRESH_FOR_INFO_PERIODS = 3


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
        is_due = not watch.is_tilted() and watch.clock.now_s >= watch.next_attempt_s
        return is_due and watch.is_objectively_down

    async def _attempt(self, epoch: int) -> str | None:
        """Once begun, it goes on even if the primary returns."""
        watch = self._watch
        if not (self._is_forced or await self._win_election(epoch)):
            return "not-elected"
        watch.tell("+elected-leader", watch.primary)
        replica = await self._choose()
        if replica is None:
            return "no-good-slave"
        watch.tell("+selected-slave", replica)
        if not await self._promote(replica):
            return "slave-timeout"
        watch.tell("+promoted-slave", replica)
        watch.tell("+failover-end", watch.primary)
        # An old primary that has returned takes writes until it is found in the wrong role.
        spared = None if self._is_forced else watch.primary
        watch.switch(replica.address, epoch)
        for other in watch.replicas.values():
            if other.is_connected and other is not spared:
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
        """By reports that may be a second old, and so short of writes, as in Redis."""
        watch = self._watch
        oldest_s = watch.clock.now_s - (0 if self._is_forced else URGENT_INFO_PERIOD_MS / 1000)

        def unheard() -> list[DataNode]:
            return [r for r in watch.replicas.values() if r.is_up and r.report_asked_s < oldest_s]

        def poll() -> None:
            for replica in unheard():
                replica.poll(watch.take_report)

        await self._until(lambda: not unheard(), poll, watch.settings.alert_period_ms)
        return next(iter(candidates(watch)), None)

    async def _promote(self, replica: DataNode) -> bool:
        watch, began_s = self._watch, self._watch.clock.now_s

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
        watch, period_s = self._watch, self._watch.settings.alert_period_ms / 1000
        deadline_s = watch.clock.now_s + timeout_ms / 1000
        while True:
            while watch.is_tilted():
                await asyncio.sleep(period_s)
            if is_done() or watch.clock.now_s >= deadline_s:
                return is_done()
            asking()
            with suppress(TimeoutError):
                async with asyncio.timeout(period_s):
                    while not is_done():
                        self.news.clear()
                        await self.news.wait()


def candidates(watch: Watch) -> list[DataNode]:
    """The replicas that may be promoted, the best first.

    As in Redis, one that has never synced may, and offsets of different histories are compared.
    """
    now_s, settings, down_since_s = watch.clock.now_s, watch.settings, watch.primary.down_since_s
    unlinked_for_s = _STALE_AFTER_DOWN_AFTERS * settings.down_after_ms / 1000
    reported_for_s = _FRESH_FOR_INFO_PERIODS * settings.info_period_ms / 1000
    if down_since_s is not None:
        unlinked_for_s, reported_for_s = unlinked_for_s + now_s - down_since_s, _FRESH_FOR_S
    ranked = {
        replica: (report.priority, -replica.offset, report.run_id)
        for replica in watch.replicas.values()
        if (report := replica.report) is not None
        and replica.is_up
        and report.priority != 0
        and report.unlinked_s <= unlinked_for_s
        and now_s - replica.answered_s <= _FRESH_FOR_S
        and now_s - replica.report_asked_s <= reported_for_s
    }
    return sorted(ranked, key=ranked.__getitem__)
