"""`semaphore_scenario`: clients that take and release the permits of a user's semaphore."""

import copy
import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Unpack

from redquake_chaos.actors.env import Env
from redquake_chaos.scenarios.scenario import Claim
from redquake_chaos.scenarios.user.checks import checked_count
from redquake_chaos.scenarios.user.defining import Factory, Options, name_of_function
from redquake_chaos.scenarios.user.locks import OwnLockClient, OwnLockWorkload, leased_scenario
from redquake_chaos.scenarios.user.sources import OwnScenario
from redquake_chaos.scenarios.workloads import Client, Wording
from redquake_checkers.semaphores import check_semaphore
from redquake_core.chaos import Settings
from redquake_core.errors import UsageError
from redquake_core.history import Event
from redquake_core.text import counted

_MAX_HOLDERS = 18
_SPARE_CLIENTS = 2  # one to ask when all permits are held, and one to crash


def semaphore_scenario(
    make_semaphore: Factory, holders: int, lease_s: float, **options: Unpack[Options]
) -> OwnScenario:
    """Claim that at most `holders` clients hold a permit at once, and that none is lost for good.

    `make_semaphore(env)` gives each client's: anything that `lock_scenario` would take.
    """
    checked_count("holders", holders, _MAX_HOLDERS)
    options.setdefault("clients", holders + _SPARE_CLIENTS)
    claim = Claim(
        f"at most {counted(holders, 'holder')} at a time, and every permit is always freed",
        partial(check_semaphore, permits=holders),
    )
    workload = partial(_SemaphoreWorkload, renews_itself=False, permits=holders)
    what = f"the semaphore from {name_of_function(make_semaphore)}"
    scenario = leased_scenario(make_semaphore, workload, what, claim, lease_s, **options)
    if scenario.clients <= holders:
        raise UsageError(f"it takes more than {counted(holders, 'client')} to test that limit")
    return scenario


class _FinalReader:
    """A client holds one permit at most, so a new one asks for each."""

    def __init__(self, workload: OwnLockWorkload, env: Env) -> None:
        self._workload = dataclasses.replace(workload, may_overstay=True)
        self._env = env
        self._client = OwnLockClient(self._workload, env)

    def value_for(self, operation: str) -> object | None:
        if self._client.value_for(operation) is None:
            self._env = copy.copy(self._env)
            self._env.client += 1
            self._client = OwnLockClient(self._workload, self._env)
        return self._client.value_for(operation)

    async def perform(self, operation: str) -> object:
        return await self._client.perform(operation)


@dataclass(frozen=True, kw_only=True)
class _SemaphoreWorkload(OwnLockWorkload):
    permits: int

    def client(self, env: Env) -> Client:
        return (
            _FinalReader(self, env) if env.client == env.settings.clients else super().client(env)
        )

    def final_read(self, settings: Settings) -> Iterable[tuple[int, str]]:
        return [*super().final_read(settings), *[(0, "acquire")] * (self.permits - 1)]

    def wording(self, invoke: Event, completion: Event) -> Wording:
        def of_permit(words: str) -> str:
            return words.replace("the lock", "its permit" if invoke.f == "release" else "a permit")

        wording = super().wording(invoke, completion)
        if ending := wording.outcome:
            whole, end = of_permit(ending.whole), of_permit(ending.end)
            ending = dataclasses.replace(ending, whole=whole, end=end)
        return Wording(of_permit(wording.start), ending)
