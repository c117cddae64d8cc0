"""A user's scenario is named after where it is defined, as in `tests/test_lock.py::scenario`.

So a story says where to find its code, and a worker process needs no pickle of that code.
"""

import dataclasses
import hashlib
import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from itertools import takewhile
from pathlib import Path
from traceback import extract_tb
from types import ModuleType
from typing import Any, TypeGuard

from redquake_chaos.actors.python.client_env import PLACEHOLDER_HOST, placeholder_variables
from redquake_chaos.actors.python.code import defining_namespace
from redquake_chaos.actors.python.errors import summary_of
from redquake_chaos.scenarios.scenario import Scenario
from redquake_core.errors import UsageError
from redquake_worlds.sim.runtime.stacks import innermost_place

SEPARATOR = "::"

_TOML = ".toml"
_LOADED = "_redquake_file_"  # begins the name of each module that was loaded from its path


@dataclass(frozen=True, kw_only=True)
class OwnScenario(Scenario):
    is_users_code: bool = True
    has_given_name: bool = False
    # The globals of the module that was running when it was made.
    namespace: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return scenario_at, (self.name,)

    def defined_in(self, path: Path, label: str) -> "OwnScenario":
        return dataclasses.replace(self, name=f"{shown(path)}{SEPARATOR}{label}")


def is_in_a_file(name: str) -> bool:
    return name.partition(SEPARATOR)[0].lower().endswith((".py", _TOML))


def is_loading_a_file() -> bool:
    return _LOADED in defining_namespace().get("__name__", "")


def shown(path: Path) -> str:
    """From the current folder if it lies there, so that it means the same in another checkout."""
    path, here = path.resolve(), Path.cwd().resolve()
    return (path.relative_to(here) if path.is_relative_to(here) else path).as_posix()


def at_top_level(scenario: OwnScenario) -> OwnScenario | None:
    """The scenario under its full name, if loading its file would give it."""
    file = scenario.namespace.get("__file__")
    labels = (label for label, each in _labelled(scenario.namespace) if each is scenario)
    label = next(labels, None)
    return scenario.defined_in(Path(file), label) if file and label else None


def scenarios_at(name: str) -> list[OwnScenario]:
    """All in `FILE`, or the one that is `FILE::NAME`. This runs a Python file."""
    file, _, wanted = name.partition(SEPARATOR)
    found = scenarios_in(Path(file))
    if not found:
        raise UsageError(f"{file} defines no scenario at its top level")
    if wanted and wanted not in found:
        raise UsageError(f"{file} has no scenario {wanted!r}; it has {', '.join(found)}")
    return [found[wanted]] if wanted else list(found.values())


def scenario_at(name: str) -> OwnScenario:
    return scenarios_at(name)[0]


def scenarios_in(path: Path) -> dict[str, OwnScenario]:
    if not path.is_file():
        raise UsageError(f"{path}: no such file")
    if path.suffix.lower() == _TOML:
        from redquake_chaos.scenarios.user.toml_file import scenarios_from_toml  # it imports us

        tables = scenarios_from_toml(path)
        return {label: each.defined_in(path, label) for label, each in tables.items()}
    found: dict[str, OwnScenario] = {}
    for label, scenario in _labelled(vars(_load(path.resolve()))):
        if label in found:
            raise UsageError(f"{path} has two scenarios called {label!r}")
        found[label] = scenario.defined_in(path, label)
    return found


def _labelled(namespace: Mapping[str, Any]) -> Iterator[tuple[str, OwnScenario]]:
    """Each once. A list or a dict comes first, as a loop over one leaves a variable behind."""
    held: list[tuple[str, object]] = []
    for variable, value in namespace.items():
        if type(value) in (list, tuple, dict) and not variable.startswith("__"):
            items = value.items() if isinstance(value, dict) else enumerate(value)
            held += [(f"{variable}.{key}", each) for key, each in items if _is_scenario(each)]
    first_labels: dict[int, tuple[str, OwnScenario]] = {}
    for label, value in [*held, *namespace.items()]:
        if _is_scenario(value):
            first_labels.setdefault(
                id(value), (value.name if value.has_given_name else label, value)
            )
    return iter(first_labels.values())


def _is_scenario(value: object) -> TypeGuard[OwnScenario]:
    return type(value) is OwnScenario


@cache
def _load(path: Path) -> ModuleType:
    """As a script would be, or as part of its package; but never as `__main__`."""
    packages = list(takewhile(lambda each: (each / "__init__.py").is_file(), path.parents))
    package = ".".join(each.name for each in reversed(packages))
    sys.path[:0] = [str((packages[-1] if packages else path).parent)]
    sys.path.append(str(Path.cwd()))
    module = ModuleType(_LOADED + hashlib.sha256(bytes(path)).hexdigest()[:8])
    module.__file__, module.__package__ = str(path), package
    sys.modules[module.__name__] = module
    unset = {
        name: value for name, value in placeholder_variables().items() if name not in os.environ
    }
    os.environ.update(unset)
    try:
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    except SyntaxError as error:
        raise UsageError(f"{error.filename}, line {error.lineno}: {error.msg}") from None
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        place = innermost_place(extract_tb(error.__traceback__))
        cause = error if isinstance(error, UsageError) else f"it raised {summary_of(error)}"
        if PLACEHOLDER_HOST in str(error):
            place += "; only clients have a server, so import that module inside your functions"
        raise UsageError(f"cannot load {shown(path)}: {cause}{place}") from None
    finally:
        for name, value in unset.items():
            if os.environ.get(name) == value:  # or else the file has set it
                del os.environ[name]
    return module
