"""What every constructor of a scenario over a user's code shares."""

import dataclasses
import inspect
import math
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypedDict, Unpack

from redquake_chaos.actors.program.command import Program
from redquake_chaos.actors.python.client_env import ClientEnv
from redquake_chaos.actors.python.code import UserCode, defining_namespace
from redquake_chaos.actors.python.sharing import build_shared
from redquake_chaos.scenarios.scenario import Claim, Weakness, Workers
from redquake_chaos.scenarios.user.checks import checked_count, checked_ms
from redquake_chaos.scenarios.user.sources import OwnScenario
from redquake_chaos.scenarios.workloads import Workload
from redquake_checkers.judgement import Judgement
from redquake_core.chaos import OR, Settings
from redquake_core.errors import UsageError
from redquake_core.history import NEMESIS, Event
from redquake_core.steps import FAULT_KINDS
from redquake_worlds.resharding import EITHER_METHOD, ReshardPolicy
from redquake_worlds.systems import SINGLE, System, redis, sharded
from redquake_worlds.systems.own import OWN_SERVER

SYSTEMS = {
    "single": SINGLE,
    "single-everysec": redis.SINGLE_EVERYSEC,
    "single-fsync": redis.SINGLE_ALWAYS,
    "replicated": redis.REPLICATED,
    "sentinel": redis.FAILOVER,
    "five": redis.FIVE_FORGETFUL,
    "five-fsync": redis.FIVE_ALWAYS,
    "cluster": sharded.CLUSTER_OF_THREE,
    "cluster-replicated": sharded.CLUSTER_WITH_REPLICAS,
    "proxy": sharded.PROXY_SLOTS,
    "none": System("a system that is not ours", ()),  # the code dials what it likes
}
USUAL_FAULTS = ("pause", "client-crash", "partition", "delay", "drop-reply")

_RESHARD = "reshard"
_GRACEFUL_STOP = "graceful-stop"
_FAULTS_WITHOUT_NODES = ("pause", "client-crash")
_FAULTS_IN_ANY_PROTOCOL = ("crash", "pause", "client-crash", "partition")
_MAX_CLIENTS = 20
_LEASES_S = (0.01, 300)  # a fault must be able to outlast one

Factory = Callable[[ClientEnv], Any]


class Options(TypedDict, total=False):
    system: str | System  # a key of `SYSTEMS`, or what `redquake.server` gives
    faults: Iterable[str]
    errors: Iterable[type[BaseException]]  # that a fault explains, beside the known libraries'
    clients: int
    keys: Iterable[str]  # those that the code uses, for a `reshard` fault to move
    shared: Callable[[], object]  # makes each story's object for `env.shared`
    name: str  # by default, that of the variable which holds it
    breaks: str | Iterable[str]  # what it is known for, or "any"; it must show that and no other


def own_scenario(
    factory: Factory,
    workload: Callable[[UserCode], Workload],
    claim: Claim,
    *,
    lease_s: float | None = None,
    workers: Workers | None = None,
    **options: Unpack[Options],
) -> OwnScenario:
    """`lease_s` is a time that the code relies on. Stories and their faults are scaled to it."""
    if unknown := sorted(options.keys() - Options.__optional_keys__):
        raise UsageError(f"a scenario has no option {unknown[0]}=")
    _check_factory(factory)
    system = _system_named(options.get("system", "single"))
    usual_faults: tuple[str, ...] = USUAL_FAULTS if system.nodes else _FAULTS_WITHOUT_NODES
    if system.running(OWN_SERVER):
        usual_faults = _FAULTS_IN_ANY_PROTOCOL
    of_workers = (_GRACEFUL_STOP,) if workers else ()
    faults = _checked_faults(options.get("faults", usual_faults + of_workers), system, of_workers)
    lease_ms = None if lease_s is None else checked_lease_ms(lease_s)
    patience_s = UserCode.patience_s * max(1, (lease_ms or 0) / Settings().lease_ms)
    code = UserCode(factory, _checked_errors(options.get("errors", ())), patience_s=patience_s)
    listed = options.get("breaks") or ()
    breaks = listed if isinstance(listed, str) else OR.join(listed)
    return OwnScenario(
        name=_checked_name(options["name"]) if "name" in options else name_of_function(factory),
        system=system,
        workload=workload(code),
        faults=faults,
        claim=dataclasses.replace(claim, check=partial(_unless_all_failed, claim.check)),
        breaks=Weakness(breaks, "") if breaks else None,
        clients=checked_count("clients", options.get("clients", 3), _MAX_CLIENTS),
        workers=workers,
        lease_ms=lease_ms,
        reshard_policy=_policy_over(options.get("keys", ()), system)
        if _RESHARD in faults
        else None,
        shared=_shared_code(options.get("shared"), patience_s),
        runs_programs=isinstance(factory, Program) or bool(system.running(OWN_SERVER)),
        has_given_name="name" in options,
        namespace=defining_namespace(),
    )


def name_of_function(function: Callable[..., object]) -> str:
    inner = function.func if isinstance(function, partial) else function
    return str(getattr(inner, "__name__", type(inner).__name__)).strip("<>")


def checked_lease_ms(lease_s: float) -> int:
    checked_ms("lease_s", lease_s, *_LEASES_S)
    return math.floor(round(lease_s * 1000, 6))


def _check_factory(factory: Factory) -> None:
    try:
        with suppress(ValueError):  # a built-in may have no signature
            inspect.signature(factory).bind("env")
    except TypeError as error:
        cause = f"{name_of_function(factory)}: {error}" if callable(factory) else error
        raise UsageError(f"give a function that takes `env` and builds a client; {cause}") from None


def _shared_code(make: Callable[[], object] | None, patience_s: float) -> UserCode | None:
    if make is None:
        return None
    if not callable(make):
        raise UsageError(
            f"shared= takes a class, to make a new object for each story; not {make!r:.80}"
        )
    return UserCode(partial(build_shared, make), patience_s=patience_s)


def _checked_name(name: str) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"[\w .-]{1,100}", name):
        raise UsageError(f"a name must be of letters, digits, spaces and . _ -, not {name!r}")
    return name


def _system_named(name: str | System) -> System:
    if isinstance(name, System):
        return name
    if not isinstance(name, str) or name not in SYSTEMS:
        raise UsageError(f"there is no system called {name!r}; choose from {', '.join(SYSTEMS)}")
    return SYSTEMS[name]


def _checked_faults(
    faults: Iterable[str], system: System, of_workers: Sequence[str]
) -> tuple[str, ...]:
    possible = [name for name in FAULT_KINDS if name not in (_RESHARD, _GRACEFUL_STOP)]
    possible += [_RESHARD] * bool(system.shards)
    if not system.nodes:
        possible = list(_FAULTS_WITHOUT_NODES)
    possible += of_workers
    names = tuple(dict.fromkeys([faults] if isinstance(faults, str) else faults))
    for name in names:
        if name == _GRACEFUL_STOP and not of_workers:
            raise UsageError(f"the fault {name!r} strikes workers, so it needs a worker_scenario")
        if name not in possible:
            choices = ", ".join(possible)
            raise UsageError(f"{system.description} has no fault {name!r}; choose from {choices}")
    return names


def _policy_over(keys: Iterable[str], system: System) -> ReshardPolicy:
    if not (names := (keys,) if isinstance(keys, str) else tuple(keys)):
        raise UsageError('the reshard fault needs the keys that it is to move, as in keys=["job"]')
    methods = EITHER_METHOD if system.running(sharded.CLUSTER) else EITHER_METHOD[:1]
    # Redis itself can go wrong if a slot moves back.
    return ReshardPolicy(names, slots_move_once=True, methods=methods)


def _checked_errors(errors: Iterable[type[BaseException]]) -> tuple[type[BaseException], ...]:
    listed = tuple(errors) if isinstance(errors, Iterable) else (errors,)
    for each in listed:
        if not (isinstance(each, type) and issubclass(each, BaseException)):
            raise UsageError(f"errors= takes classes of exception, not {each!r}")
    return listed


def _unless_all_failed(
    check: Callable[[Sequence[Event]], Judgement], history: Sequence[Event]
) -> Judgement:
    """Code that never works, be it for a misspelt command, should hear why."""
    endings = [each for each in history if each.process != NEMESIS and each.type != "invoke"]
    judgement = check(history)
    if endings and not judgement.findings and all(each.type == "info" for each in endings):
        return Judgement.unknown(f"every {endings[-1].f} ended with {endings[-1].error}")
    return judgement
