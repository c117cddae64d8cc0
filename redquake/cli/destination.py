"""Finds the report folder in a command line, even one that is otherwise invalid."""

from argparse import ArgumentError, ArgumentParser
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from redquake.cli.options import DEFAULT_OUT, DEFAULT_REPLAY_OUT

_USUAL_FOLDERS = {
    "run": DEFAULT_OUT,
    "conform": DEFAULT_OUT,
    "chaos": DEFAULT_OUT,
    "report": DEFAULT_OUT,
    "replay": DEFAULT_REPLAY_OUT,
}


@dataclass(frozen=True)
class Destination:
    command: str
    folder: Path


def destination_of(words: Sequence[str]) -> Destination | None:
    """None if it writes no report, or must first read the one that is there."""
    parser = ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--out", type=Path)
    parser.add_argument("--help", "-h", "--list", "--version", dest="asks", action="store_true")
    try:
        given, rest = parser.parse_known_args(words)
    except ArgumentError:
        return None
    command, *arguments = rest or [""]
    folder = given.out or _USUAL_FOLDERS.get(command)
    if given.asks or folder is None:
        return None
    own = {folder.resolve(), (folder / "results.json").resolve()}
    if command == "report" and any(Path(each).resolve() in own for each in arguments):
        return None
    return Destination(command, folder)
