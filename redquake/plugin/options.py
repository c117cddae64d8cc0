"""Each option is `--redquake-NAME` on the command line, and `redquake_NAME` in the ini file."""

import math
from argparse import ArgumentError, ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import pytest


def _seed(text: str) -> int:
    if not (text.isdecimal() and int(text).bit_length() < 64):
        raise ArgumentTypeError(f"must be a whole number from 0 to 2**63 - 1, not {text!r}")
    return int(text)


def _count(text: str) -> int:
    if not (text.isdecimal() and int(text)):
        raise ArgumentTypeError(f"must be a whole number above 0, not {text!r}")
    return int(text)


def _seconds(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise ArgumentTypeError(f"must be a number above 0, not {text!r}")


def _word(text: str) -> str:
    if not text:  # as from a variable that is not set, and tests would skip or run elsewhere
        raise ArgumentTypeError("is empty")
    return text


def _path(text: str) -> Path:
    return Path(_word(text)).expanduser()


class _Option(NamedTuple):
    metavar: str
    help: str
    parse: Callable[[str], Any] = _word


_OPTIONS = {
    "target": _Option("URL", "A server of yours: for conformance, and for scenarios to run on."),
    "replica": _Option("URL", "The target's replica, whose data must come to equal its."),
    "against": _Option("URL", "A real server as the oracle, or 'COMMAND {port}' to start one."),
    "on": _Option("WORLD", "Where scenarios run: sim (the default), local or docker."),
    "server": _Option("PROGRAM", "For data nodes in a real world, such as redis-server."),
    "proxy": _Option("PROGRAM", "For proxies in a real world, such as nutcracker."),
    "image": _Option("IMAGE", "For data nodes in the docker world."),
    "toxiproxy": _Option("URL", "The Toxiproxy through which faults strike a target."),
    "compose": _Option("FILE", "A Compose stack of yours, on a private copy of which to run."),
    "entry": _Option("SERVICE:PORT", "What your clients connect to in that stack."),
    "without": _Option("SERVICE,..", "Services to leave out of that stack."),
    "seed": _Option("N", "The seed of every search. Default: a new one each time.", _seed),
    "seconds": _Option("N", "The time for each search, shrinking aside.", _seconds),
    "runs": _Option("N", "A count of runs for each search, in place of a time.", _count),
    "known": _Option("FILE", "Differences from Redis to accept.", _path),
    "out": _Option("DIR", "The folder for the report. Default: redquake-report.", _path),
}


def add_options(parser: pytest.Parser) -> None:
    group = parser.getgroup("redquake")
    for name, (metavar, help, parse) in _OPTIONS.items():
        group.addoption(f"--redquake-{name}", metavar=metavar, help=help, type=parse)
        parser.addini(f"redquake_{name}", help, default="")
    # It has no ini key, which would hold for whatever target a command line named.
    group.addoption(
        "--redquake-disposable",
        action="store_true",
        help="Allow whole-server commands on --redquake-target. This ERASES its data.",
    )


def from_command_line(config: pytest.Config) -> dict[str, Any]:
    given = {name: config.getoption(f"redquake_{name}") for name in _OPTIONS}
    given = {name: value for name, value in given.items() if value is not None}
    return _anchored(given, config.invocation_params.dir)


def from_ini(config: pytest.Config) -> dict[str, Any]:
    given = {}
    for name, option in _OPTIONS.items():
        try:
            if (text := config.getini(f"redquake_{name}")) != "":
                given[name] = option.parse(str(text))
        except (ArgumentTypeError, TypeError) as error:
            raise pytest.UsageError(f"redquake_{name}: {error}") from None
    return _anchored(given, _ini_folder(config))


def setting(config: pytest.Config, name: str) -> Any:
    return (from_ini(config) | from_command_line(config)).get(name)


def folder_asked_for(config: pytest.Config) -> tuple[bool, Path | None]:
    """Whether any option of ours is given, and which folder. The rest may be wrong, or unread."""
    words = list(map(str, config.invocation_params.args))
    parser = ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--redquake-out", dest="out", type=_path)
    try:
        if out := parser.parse_known_args(words)[0].out:
            return True, config.invocation_params.dir / out
        in_ini = {name: config.getini(f"redquake_{name}") for name in _OPTIONS}
    except (ArgumentError, TypeError):
        return False, None
    is_asked = any(word.startswith("--redquake-") for word in words) or any(in_ini.values())
    return is_asked, _ini_folder(config) / _path(in_ini["out"]) if in_ini["out"] else None


def _ini_folder(config: pytest.Config) -> Path:
    return config.inipath.parent if config.inipath else config.rootpath


def _anchored(given: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A test may change the current folder."""
    return {name: folder / each if isinstance(each, Path) else each for name, each in given.items()}
