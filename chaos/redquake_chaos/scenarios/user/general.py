"""`scenario`: the user's own operations, judged by a model, a checker or an invariant."""

import dataclasses
import itertools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import Any, Unpack

from redquake_chaos.actors.choosing import actor_for
from redquake_chaos.actors.client import Refused
from redquake_chaos.actors.env import Env
from redquake_chaos.actors.messages import plain
from redquake_chaos.actors.program.command import Program
from redquake_chaos.actors.python.code import UserCode
from redquake_chaos.scenarios.user.defining import Factory, Options, name_of_function, own_scenario
from redquake_chaos.scenarios.user.functions import Function, Functions, check_signature, takes
from redquake_chaos.scenarios.user.judging import CHECK, NO_INPUT, SETUP, claim_for
from redquake_chaos.scenarios.user.sources import OwnScenario
from redquake_chaos.scenarios.workloads import BasicWorkload, Ending, Wording
from redquake_checkers.linearizability.custom import Model
from redquake_checkers.values import show
from redquake_core.chaos import Settings
from redquake_core.errors import UsageError
from redquake_core.history import Event

# A list to pick from, or a function of a `Random` and a number that no other call is given.
Values = Sequence[object] | Callable[[Random, int], object]

_WHOLE_NUMBER = re.compile(r"0|-?[1-9]\d{0,18}")
_MODELS_OF_TEXT = ("kv",)
_OPERATION = re.compile(r"([\w-]+)(\(value\))?")


def scenario(
    make_client: Factory,
    operations: Iterable[Function] | Mapping[str, Function] | Iterable[str],
    *,
    invariant: Function | bool | None = None,
    model: str | Model | None = None,
    model_options: Mapping[str, Any] = {},
    values: Mapping[str, Values] = {},
    setup: Function | bool | None = None,
    final: Iterable[str] | None = None,
    lease_s: float | None = None,
    **options: Unpack[Options],
) -> OwnScenario:
    """Claim that an `invariant` holds once all has healed, or that the history fits a `model`.

    `make_client(env)` builds each client. Every function may take that client, and by name `env`;
    an operation also `value`, and the invariant `records`. `final` names the operations that a new
    client does at the end: by default `read`, if there is one.

    For a program, `operations` are such as "read" and "write(value)", and `invariant` and `setup`
    are True if it answers those.
    """
    if isinstance(make_client, Program):
        functions = _by_name(_program_operations(operations))
        for option, value in ((SETUP, setup), (CHECK, invariant)):
            if not isinstance(value, bool | None):
                raise UsageError(f"a program answers `{option}` itself, so give {option}=True")
        setup = partial(_send, SETUP) if setup else None
        invariant = _invariant if invariant else None
    else:
        functions = _by_name(operations)
    if isinstance(setup, bool) or isinstance(invariant, bool):
        raise UsageError("setup= and invariant= take functions, unless the client is a program")
    final = ["read"] * ("read" in functions) if final is None else list(final)
    for name in (*final, *values):
        if name not in functions:
            raise UsageError(f"there is no operation {name!r}; there are: {', '.join(functions)}")
    extras = {name: each for name, each in ((SETUP, setup), (CHECK, invariant)) if each}
    for name, function in functions.items():
        check_signature(name, function, may_take="value")
    for name, function in extras.items():
        check_signature(name, function, may_take="records" if name == CHECK else "env")
    inputs = {name: values.get(name) for name, f in functions.items() if takes(f, "value")}
    for name, source in values.items():
        if name not in inputs or not source:
            raise UsageError(f"values= needs some for {name}, and {name} a parameter `value`")

    def workload(code: UserCode) -> FunctionWorkload:
        return FunctionWorkload(
            dataclasses.replace(code, adapter=partial(Functions, functions | extras)),
            description=f"{', '.join(functions)}, by {name_of_function(make_client)}",
            operations=tuple(functions),
            inputs=inputs,
            final=(*final, *[CHECK] * (CHECK in extras)),
            final_wait_ms=round((lease_s or 0) * 1000),
            built_in_model=model if isinstance(model, str) else None,
        )

    claim = claim_for(invariant, model, model_options)
    made = own_scenario(make_client, workload, claim, lease_s=lease_s, **options)
    return dataclasses.replace(made, opening=(SETUP,) * (SETUP in extras))


def _by_name(operations: Iterable[Any]) -> dict[str, Function]:
    if isinstance(operations, Mapping):
        pairs = list(operations.items())
    elif isinstance(operations, Iterable):
        pairs = [(name_of_function(each), each) for each in operations]
    else:
        raise UsageError("give the operations as a list of functions, or as a dict of them")
    names = [name for name, _ in pairs]
    if not names:
        raise UsageError("a scenario needs at least one operation")
    for name in names:
        if not re.fullmatch(r"\S+", name) or name in (SETUP, CHECK) or names.count(name) > 1:
            raise UsageError(f"{name!r} cannot name an operation; give them in a dict, by name")
    return dict(pairs)


class FunctionClient:
    def __init__(self, workload: "FunctionWorkload", env: Env) -> None:
        self._workload = workload
        self._env = env
        self._actor = actor_for(workload.code, env)
        self._unique = env.unique_values()
        self._input: object = NO_INPUT

    def value_for(self, operation: str) -> object:
        self._input = self._draw(operation) if operation in self._workload.inputs else NO_INPUT
        return self._input

    async def perform(self, operation: str) -> object:
        if operation == CHECK:
            return await self._actor.call("check", CHECK)
        result = await self._actor.call("perform", operation, self._input)
        model = self._workload.built_in_model
        if model is None:
            return result
        if operation not in self._workload.inputs or operation == "txn":
            return result if model in _MODELS_OF_TEXT else _with_numbers(result)
        if result is False and operation == "cas":
            raise Refused("it found another value")
        return self._input

    def _draw(self, operation: str) -> object:
        source, unique = self._workload.inputs[operation], next(self._unique)
        random = self._env.host.random
        if source is None:
            return f"{unique}," if self._workload.built_in_model in _MODELS_OF_TEXT else unique
        return plain(source(random, unique) if callable(source) else random.choice(source))


def _with_numbers(value: Any) -> Any:
    """Redis gives back as text what it was given as a number."""
    if isinstance(value, list):
        return [_with_numbers(each) for each in value]
    if isinstance(value, dict):
        return {key: _with_numbers(each) for key, each in value.items()}
    return int(value) if isinstance(value, str) and _WHOLE_NUMBER.fullmatch(value) else value


@dataclass(frozen=True)
class FunctionWorkload(BasicWorkload):
    code: UserCode  # whose adapter is `Functions`
    description: str
    operations: tuple[str, ...]
    inputs: Mapping[str, Values | None]  # of those that take one; None for a unique number
    final: tuple[str, ...] = ()
    final_wait_ms: int = 0
    built_in_model: str | None = None

    def client(self, env: Env) -> FunctionClient:
        return FunctionClient(self, env)

    def final_read(self, settings: Settings) -> Iterable[tuple[int, str]]:
        return zip(
            itertools.chain([self.final_wait_ms], itertools.repeat(0)), self.final, strict=False
        )

    def wording(self, invoke: Event, completion: Event) -> Wording:
        if invoke.f == CHECK:
            found = "finds the invariant " + ("broken" if completion.value else "true")
            ending = Ending(found, found, "checked") if completion.type == "ok" else None
            return Wording("starts to check the invariant", ending)
        call = f"{invoke.f}({'' if invoke.value == NO_INPUT else show(invoke.value)})"
        ending = None
        if completion.type == "ok":
            is_news = completion.value not in (None, invoke.value)
            gets = f" and gets {show(completion.value)}" if is_news else ""
            ending = Ending(f"calls {call}{gets}", f"finishes {call}{gets}", invoke.f)
        elif completion.type == "fail":
            ending = Ending(f"calls {call} and is refused", f"is refused its {call}", "refused")
        return Wording(f"calls {call}", ending, call)


def _program_operations(names: object) -> dict[str, Function]:
    """From such as "read" and "write(value)". Each becomes a call to the program."""
    if isinstance(names, str) or not isinstance(names, Iterable):
        raise UsageError('give a program\'s operations as a list, as in ["read", "write(value)"]')
    functions: dict[str, Function] = {}
    for each in names:
        found = _OPERATION.fullmatch(each) if isinstance(each, str) else None
        if found is None or found[1] in functions:
            raise UsageError(
                'a program\'s operations are different names, as in "read" or "write(value)"; '
                f"not {each!r:.80}"
            )
        functions[found[1]] = partial(_send_value if found[2] else _send, found[1])
    return functions


def _send(name: str, client: Any) -> Any:
    return client.call(name)


def _send_value(name: str, client: Any, value: object) -> Any:
    return client.call(name, value=value)


def _invariant(client: Any) -> Any:
    return client.call(CHECK, records=client.records())


_invariant.__name__ = "the program's invariant"
