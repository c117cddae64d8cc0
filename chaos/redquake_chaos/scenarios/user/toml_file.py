"""Reads scenarios over programs from a TOML file. Its keys are the constructors' parameters."""

import inspect
import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from redquake_chaos.actors.program.command import program_in
from redquake_chaos.scenarios.user.caches import cache_scenario
from redquake_chaos.scenarios.user.delays import delay_scenario
from redquake_chaos.scenarios.user.general import scenario
from redquake_chaos.scenarios.user.locks import lock_scenario
from redquake_chaos.scenarios.user.own_server import server_in
from redquake_chaos.scenarios.user.queues import queue_scenario
from redquake_chaos.scenarios.user.quotas import rate_limit_scenario, sale_scenario
from redquake_chaos.scenarios.user.semaphores import semaphore_scenario
from redquake_chaos.scenarios.user.sources import OwnScenario
from redquake_chaos.scenarios.user.workers import worker_scenario
from redquake_core.errors import UsageError

FORMAT = 1

_MAX_BYTES = 1 << 20
_CLAIMS: dict[str, Callable[..., OwnScenario]] = {
    "lock": lock_scenario,
    "semaphore": semaphore_scenario,
    "workers": worker_scenario,
    "queue": queue_scenario,
    "delay": delay_scenario,
    "cache": cache_scenario,
    "sale": sale_scenario,
    "rate-limit": rate_limit_scenario,
    "custom": scenario,
}

_Command = str | list[str]


class _Server(msgspec.Struct, forbid_unknown_fields=True):
    command: _Command
    ready: _Command | None = None


_OF_EVERY_CLAIM = {
    "system": str | _Server,
    "faults": list[str],
    "clients": int,
    "keys": list[str],
    "breaks": str | list[str],
    "answers": list[str],
}
# Where a parameter's annotation allows more than a file can hold.
_NARROWER = {
    "delays_s": list[float],
    "operations": list[str],
    "invariant": bool,
    "setup": bool,
    "model": str,
    "model_options": dict[str, Any],
    "values": dict[str, list[Any]],
    "final": list[str],
}


def scenarios_from_toml(path: Path) -> dict[str, OwnScenario]:
    fields = _read(path)
    version, tables = fields.pop("format", None), fields.pop("scenario", None)
    if version is None:
        raise UsageError(f"{path}: it must begin with `format = {FORMAT}`")
    if type(version) is not int or version != FORMAT:
        raise UsageError(f"{path}: format {version!r:.40} is unknown; this version reads {FORMAT}")
    if fields:
        raise UsageError(f"{path}: {min(fields)!r:.80} is not under a heading [scenario.NAME]")
    if not (tables and isinstance(tables, dict) and all(type(t) is dict for t in tables.values())):
        raise UsageError(f"{path}: each scenario needs a heading with its name: [scenario.NAME]")
    found = {}
    for name, table in tables.items():
        try:
            found[name] = _scenario_from(name, table, path.resolve().parent)
        except UsageError as error:
            raise UsageError(f"{path}: scenario {name!r:.80}: {error}") from None
    return found


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
        if len(data) > _MAX_BYTES:
            raise UsageError(f"{path}: a file of scenarios may take at most 1 MiB")
        return tomllib.loads(re.sub(r"\r\n?", "\n", data.decode("utf-8-sig")))
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}: not valid TOML: {error}") from None


def _scenario_from(name: str, table: dict[str, Any], folder: Path) -> OwnScenario:
    claim = table.pop("claim", None)
    if not isinstance(claim, str) or claim not in _CLAIMS:
        given = "" if claim is None else f", not {claim!r:.80}"
        raise UsageError(f"claim must be one of {', '.join(_CLAIMS)}{given}")
    commands = ("enqueue", "work") if claim == "workers" else ("program",)
    parameters = [*inspect.signature(_CLAIMS[claim]).parameters.values()][len(commands) : -1]
    types: dict[str, Any] = dict.fromkeys(commands, _Command)
    types |= {each.name: _NARROWER.get(each.name, each.annotation) for each in parameters}
    _check_keys(table, types | _OF_EVERY_CLAIM)
    for key in (*commands, *(each.name for each in parameters if each.default is each.empty)):
        if key not in table:
            raise UsageError(f'claim = "{claim}" needs {key}')
    if isinstance(system := table.get("system"), dict):
        table["system"] = server_in(folder, **system)
    answers = table.pop("answers", ())
    programs = [program_in(folder, table.pop(key), answers) for key in commands]
    return _CLAIMS[claim](*programs, name=name, **table)


def _check_keys(table: dict[str, Any], types: dict[str, Any]) -> None:
    for key, value in table.items():
        if key not in types:
            raise UsageError(f"there is no key {key!r:.80}; this claim takes {', '.join(types)}")
        try:
            msgspec.convert(value, types[key])
        except msgspec.ValidationError as error:
            raise UsageError(f"{key}: {error}") from None
