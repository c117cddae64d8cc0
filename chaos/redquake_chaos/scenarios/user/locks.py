"""`lock_scenario`: clients that take, extend and release a user's own lock."""

import asyncio
import dataclasses
import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Unpack

from redquake_chaos.actors.choosing import actor_for
from redquake_chaos.actors.client import Refused
from redquake_chaos.actors.env import Env
from redquake_chaos.actors.python.client_env import ClientEnv
from redquake_chaos.actors.python.code import UserCode, then
from redquake_chaos.scenarios.claims import A_SOUND_LOCK, all_of
from redquake_chaos.scenarios.scenario import Claim
from redquake_chaos.scenarios.user.checks import require_methods
from redquake_chaos.scenarios.user.defining import (
    Factory,
    Options,
    checked_lease_ms,
    name_of_function,
    own_scenario,
)
from redquake_chaos.scenarios.user.sources import OwnScenario
from redquake_chaos.scenarios.workloads import Client, Ending, Holding, Wording
from redquake_chaos.scenarios.workloads.locks import holdings_in, lock_wording, spoken_deadline
from redquake_checkers import lock_promises
from redquake_checkers.locks import REFUSED
from redquake_core.chaos import Settings
from redquake_core.errors import UsageError
from redquake_core.history import Event

_EXTENSIONS_A_HOLD = 2
_SHARE_OF_LEASE_USED = 0.9
_WAIT_PAST_LEASES_MS = 100

_STAYS_HELD = Claim(
    "an unpaused holder keeps it through a brief fault", lock_promises.check_stays_held
)
_NO_MEANS_NO = Claim("an acquire that says no has not taken it", lock_promises.check_no_means_no)
_YES_MEANS_YES = Claim(
    "an acquire or extend never says yes once another has it", lock_promises.check_yes_means_yes
)


def lock_scenario(
    make_lock: Factory,
    lease_s: float,
    *,
    stays_held: bool = False,
    no_means_no: bool = False,
    yes_means_yes: bool = False,
    **options: Unpack[Options],
) -> OwnScenario:
    """Claim that a lock has one holder at a time, and is always freed.

    `make_lock(env)` gives each client's lock: anything with `acquire(blocking=False)` and
    `release()`, and perhaps `extend`, plain or async. `lease_s` is how long a grant lasts.
    """
    asked_for = {_STAYS_HELD: stays_held, _NO_MEANS_NO: no_means_no, _YES_MEANS_YES: yes_means_yes}
    claims = [A_SOUND_LOCK, *(claim for claim, wanted in asked_for.items() if wanted)]
    workload = partial(OwnLockWorkload, renews_itself=stays_held)
    what = f"the lock from {name_of_function(make_lock)}"
    return leased_scenario(make_lock, workload, what, all_of(claims), lease_s, **options)


def leased_scenario(
    factory: Factory,
    new_workload: Callable[[UserCode, str, int], "OwnLockWorkload"],
    what: str,
    claim: Claim,
    lease_s: float,
    **options: Unpack[Options],
) -> OwnScenario:
    lease_ms = checked_lease_ms(lease_s)

    def workload(code: UserCode) -> OwnLockWorkload:
        adapted = dataclasses.replace(code, adapter=partial(_Lock, lease_s=lease_s))
        return new_workload(adapted, f"{what}, with a lease of {lease_s:g} s", lease_ms)

    scenario = own_scenario(factory, workload, claim, lease_s=lease_s, **options)
    assert isinstance(scenario.workload, OwnLockWorkload)
    may_overstay = scenario.workload.renews_itself or "pause" in scenario.faults
    return dataclasses.replace(
        scenario,
        workload=dataclasses.replace(scenario.workload, may_overstay=may_overstay),
        closing=("release",),  # or a lock that renews itself would never be freed
        optional_operations=("extend",),
    )


class _Lock:
    """Any library's lock, with one way to call it."""

    def __init__(self, lock: Any, env: ClientEnv, lease_s: float) -> None:
        require_methods(lock, "acquire", "release")
        if not _takes_blocking(lock.acquire):
            raise UsageError(f"{type(lock).__name__}.acquire must take blocking=False")
        self._lock = lock
        self._lease_s = lease_s

    def acquire(self) -> Any:
        return then(self._lock.acquire(blocking=False), bool)

    def release(self) -> Any:
        return then(self._lock.release(), lambda result: None)

    def can_extend(self) -> bool:
        return callable(getattr(self._lock, "extend", None))

    def extend(self) -> Any:
        """Ask for a whole lease from now. Most say no by raising, and yes by returning nothing."""
        return then(self._extend(), lambda result: result is None or bool(result))

    @cached_property
    def _extend(self) -> Callable[[], Any]:
        parameters = inspect.signature(self._lock.extend).parameters
        arguments = [self._lease_s] * any(map(_is_required, parameters.values()))
        options = {"replace_ttl": True} if "replace_ttl" in parameters else {}
        return partial(self._lock.extend, *arguments, **options)


def _takes_blocking(acquire: Callable[..., object]) -> bool:
    """A decorator may supply or take arguments, so what it wraps does not count."""
    try:
        inspect.signature(acquire, follow_wrapped=False).bind(blocking=False)
    except TypeError:
        return False
    except ValueError:  # a built-in with no signature
        pass
    return True


def _is_required(parameter: inspect.Parameter) -> bool:
    return parameter.default is parameter.empty and parameter.kind < parameter.VAR_POSITIONAL


class OwnLockClient:
    """It releases whatever it acquired, however late, as a `with` block does.

    To work for longer than the lease is as good as a pause. Where the claim is not made for
    pauses, it ends its work in time, and so only a fault can make it late.
    """

    def __init__(self, workload: "OwnLockWorkload", env: Env) -> None:
        self._actor = actor_for(workload.code, env)
        self._workload = workload
        self._do_next = env.do_next
        self._loop = asyncio.get_running_loop()
        self._reminder: asyncio.TimerHandle | None = None
        self._owner = {"owner": env.client}
        self._lease = {**self._owner, "lease_ms": workload.lease_ms}
        self._has_acquired = False
        self._extensions_left = 0
        self._can_extend: bool | None = None

    def value_for(self, operation: str) -> object | None:
        if operation == "acquire":
            return None if self._has_acquired else self._lease
        if operation == "extend":
            return self._lease if self._extensions_left else None
        return self._owner if self._has_acquired else None

    async def perform(self, operation: str) -> object:
        value, asked_s = self.value_for(operation), self._loop.time()
        if operation == "acquire":
            if self._can_extend is None:
                self._can_extend = bool(await self._actor.call("can_extend"))
            if not await self._actor.call("acquire"):
                raise Refused(REFUSED)
            self._has_acquired, self._extensions_left = True, _EXTENSIONS_A_HOLD * self._can_extend
            self._release_in_time(asked_s)
        elif operation == "extend":
            self._extensions_left -= 1
            if not await self._actor.call("extend"):
                raise Refused("it is no longer the owner")
            self._release_in_time(asked_s)
        else:
            self._has_acquired, self._extensions_left = False, 0
            self._forget_reminder()
            await self._actor.call("release")
        return value

    def _release_in_time(self, asked_s: float) -> None:
        self._forget_reminder()
        if not self._workload.may_overstay:
            due_s = asked_s + _SHARE_OF_LEASE_USED * self._workload.lease_ms / 1000
            self._reminder = self._loop.call_at(due_s, self._do_next, "release")

    def _forget_reminder(self) -> None:
        if self._reminder is not None:
            self._reminder.cancel()


@dataclass(frozen=True)
class OwnLockWorkload:
    code: UserCode
    description: str
    lease_ms: int
    renews_itself: bool
    may_overstay: bool = False
    operations: tuple[str, ...] = ("acquire", "release", "extend")

    def client(self, env: Env) -> Client:
        return OwnLockClient(self, env)

    def final_read(self, settings: Settings) -> Iterable[tuple[int, str]]:
        """An `extend` may add to what is left of the lease, and not only restart it."""
        return [((1 + _EXTENSIONS_A_HOLD) * self.lease_ms + _WAIT_PAST_LEASES_MS, "acquire")]

    def wording(self, invoke: Event, completion: Event) -> Wording:
        succeeded = completion.type == "ok"
        if invoke.f == "extend":
            until = spoken_deadline(invoke)
            extended = Ending(
                f"extends its lease until {until}",
                f"hears that its lease was extended until {until}",
                "extended",
            )
            return Wording("asks to extend its lease", extended if succeeded else None)
        if invoke.f == "acquire" and succeeded and self.renews_itself:
            return Wording(
                "asks for the lock", Ending("takes the lock", "gets the lock", "acquired")
            )
        return lock_wording(invoke, completion)

    def holdings(self, history: Sequence[Event]) -> Iterable[Holding]:
        if not self.renews_itself:
            return holdings_in(history)
        holds = lock_promises.self_renewed_holds(history)
        return [Holding(each.grant, each.release or history[-1], None, "") for each in holds]
