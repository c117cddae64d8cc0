"""Clients that take, wait for, release and read one lock of the lock service."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from redquake_chaos.actors.client import CommandError
from redquake_chaos.actors.env import Env
from redquake_chaos.scenarios.recipes.lock_service import (
    LOCK,
    lock_client,
    nodes_in_turn,
    with_workload_errors,
)
from redquake_chaos.scenarios.workloads import Ending, Holding, Wording, name_of
from redquake_chaos.scenarios.workloads.locks import holdings_in
from redquake_checkers.lock_service import LOST
from redquake_checkers.locks import REFUSED
from redquake_core.chaos import Settings
from redquake_core.history import Event, spoken_time
from redquake_reference.locks.client.asynchronous import LockState
from redquake_reference.locks.client.session import Grant

_WAIT = "acquire waiting"
_WAIT_IN_LEASES = 1.5
_RECOVERY_MS = 3000  # to find dead links and elect a leader, which then counts leases afresh


class LockServiceClient:
    """It also takes a lock that it holds, and releases one whose lease is over."""

    def __init__(self, env: Env) -> None:
        self._env = env
        self._locks = lock_client(env, nodes_in_turn(env))
        self._lease_s = env.settings.lease_ms / 1000
        self._grants: list[Grant] = []

    def value_for(self, operation: str) -> dict[str, object] | None:
        owner, lease_ms = self._env.client, self._env.settings.lease_ms
        if operation == "release":
            return {"owner": owner, "token": self._grants[-1].token} if self._grants else None
        if operation == "read":
            return {}
        return {"owner": owner, "lease_ms": lease_ms, "waits": operation == _WAIT}

    async def perform(self, operation: str) -> object:
        value = self.value_for(operation) or {}
        with with_workload_errors(self._env):
            match name_of(operation):
                case "acquire":
                    return value | await self._acquire(waits=operation == _WAIT)
                case "release":
                    return value | {"depth": await self._locks.release(self._grants.pop())}
                case _:
                    seen = await self._read()
                    return {"token": seen.token, "depth": seen.depth, "last_token": seen.last_token}

    async def _acquire(self, waits: bool) -> dict[str, object]:
        wait_s = _WAIT_IN_LEASES * self._lease_s if waits else 0
        grant = await self._locks.acquire(LOCK, self._lease_s, wait_s)
        self._grants = [*(each for each in self._grants if each.token == grant.token), grant]
        left_s = grant.deadline_s - asyncio.get_running_loop().time()
        deadline_ns = int(max(0, self._env.now_ns() + left_s * 1e9))
        return {"token": grant.token, "depth": grant.depth, "deadline_ns": deadline_ns}

    async def _read(self) -> LockState:
        """From any node, since the one that others have left is the likeliest to be wrong."""
        first = self._env.host.random.randrange(len(self._env.addresses))
        async with lock_client(self._env, nodes_in_turn(self._env, first)) as locks:
            return await locks.read(LOCK)


class LocalReadClient(LockServiceClient):
    """It reads whatever the first follower that it finds has applied."""

    async def _read(self) -> LockState:
        for node in nodes_in_turn(self._env):
            role = await self._env.connection(node).call("ROLE")
            if isinstance(role, list) and role[0] != b"leader":
                async with lock_client(self._env, [node]) as follower:
                    return await follower.read(LOCK, sync=False)
        raise CommandError("found no follower")


@dataclass(frozen=True)
class LockServiceWorkload:
    client_type: type[LockServiceClient]
    description: str
    operations: tuple[str, ...] = ("acquire", _WAIT, "release", "read")

    def client(self, env: Env) -> LockServiceClient:
        return self.client_type(env)

    def final_read(self, settings: Settings) -> Iterable[tuple[int, str]]:
        return [(settings.lease_ms + _RECOVERY_MS, _WAIT), (0, "release"), (0, "read")]

    def wording(self, invoke: Event, completion: Event) -> Wording:
        if invoke.f == "read":
            return Wording("starts to read the lock", _reading(completion))
        if invoke.f == "release":
            return Wording("starts to release the lock", _releasing(completion))
        asks = "waits for the lock" if invoke.value["waits"] else "asks for the lock"
        return Wording(asks, _acquiring(asks, completion))

    def holdings(self, history: Sequence[Event]) -> Iterable[Holding]:
        return holdings_in(history)


def _acquiring(asks: str, completion: Event) -> Ending | None:
    if completion.type != "ok":
        refused = Ending(f"{asks} and is refused", "is refused", "refused")
        return refused if completion.error == REFUSED else None
    got = completion.value
    again = f" again (depth {got['depth']})" if got["depth"] > 1 else ""
    lock = f"the lock{again} with token {got['token']}, until {spoken_time(got['deadline_ns'])}"
    return Ending(f"takes {lock}", f"gets {lock}", f"token {got['token']}")


def _releasing(completion: Event) -> Ending | None:
    if completion.type != "ok":
        lost = "that it has lost the lock"
        ending = Ending(f"tries to release, and hears {lost}", f"hears {lost}", "lost")
        return ending if completion.error == LOST else None
    left = f", down to depth {completion.value['depth']}" if completion.value["depth"] else ""
    return Ending(f"releases the lock{left}", f"finishes its release{left}", "released")


def _reading(completion: Event) -> Ending | None:
    if completion.type != "ok":
        return None
    token, depth, last_token = (completion.value[key] for key in ("token", "depth", "last_token"))
    if token is not None:
        state = f"held with token {token}" + (f" at depth {depth}" if depth > 1 else "")
    else:
        state = f"free, after token {last_token}" if last_token else "free, and never taken"
    return Ending(f"reads that the lock is {state}", f"hears that it is {state}", "read")
