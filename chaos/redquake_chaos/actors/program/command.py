"""A user's program, as a scenario holds it."""

import shlex
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from redquake_core.errors import UsageError

OPTIONAL_CALLS = ("extend", "ack", "orders")

_SHELL_OPERATORS = frozenset({"|", "||", "&", "&&", ";", "<", ">", ">>", "2>", "2>&1"})


@dataclass(frozen=True)
class Program:
    words: tuple[str, ...]
    folder: Path
    answers: tuple[str, ...] = ()  # those of `OPTIONAL_CALLS` that it may be sent

    @property
    def __name__(self) -> str:
        return shlex.join(self.words)

    def __call__(self, env: object, job: object = None) -> NoReturn:
        """It has the signatures of the functions that it stands for."""
        raise UsageError(f"give redquake.program({self.__name__!r}) to a scenario; do not call it")


def program(command: str | Sequence[str], *, answers: Iterable[str] = ()) -> Program:
    """A command that stands for a factory, an `enqueue` or a `work`, in a real world.

    It runs in the folder of the file that names it, with no shell. `answers` lists the optional
    calls that it knows: "extend", "ack" or "orders".
    """
    return program_in(folder_of_caller(), command, answers)


def program_in(folder: Path, command: str | Sequence[str], answers: Iterable[str] = ()) -> Program:
    calls = tuple(answers) if isinstance(answers, list | tuple | set) else (answers,)
    for call in calls:
        if call not in OPTIONAL_CALLS:
            raise UsageError(f"answers may list {', '.join(OPTIONAL_CALLS)}; not {call!r:.80}")
    return Program(words_of(command), folder, tuple(map(str, calls)))


def folder_of_caller() -> Path:
    """Of the code that called our caller."""
    file = sys._getframe(2).f_globals.get("__file__")
    return Path(file).resolve().parent if file else Path.cwd()


def words_of(command: object) -> tuple[str, ...]:
    try:
        words = shlex.split(command) if isinstance(command, str) else command
    except ValueError as error:
        raise UsageError(f"cannot split the command {command!r:.200}: {error}") from None
    if not (
        isinstance(words, list | tuple)
        and words
        and all(isinstance(word, str | Path) and "\0" not in str(word) for word in words)
        and words[0]
    ):
        raise UsageError(f"a command is a line of text or a list of words, not {command!r:.200}")
    if isinstance(command, str) and "\xa0" in command:
        raise UsageError(f"the command {command!r:.200} has a no-break space; type a plain one")
    if isinstance(command, str) and (_SHELL_OPERATORS & {*words} or "=" in words[0]):
        raise UsageError(
            f"a command runs with no shell; for one, write: sh -c {shlex.quote(command):.200}"
        )
    return tuple(map(str, words))
