"""Command lines for people to paste."""

import os
import shlex
from collections.abc import Iterable
from pathlib import Path

from redquake_core.text import hide_passwords


def shell_line(words: Iterable[str]) -> str:
    """One line of printable text, with no password in it."""
    return " ".join(quoted(hide_passwords(word)) for word in words)


def quoted(word: str) -> str:
    if word.isprintable():
        return shlex.quote(word)
    return "$'" + "".join(map(_escaped, word)) + "'"


def as_argument(path: str) -> str:
    """A path that cannot be taken for an option."""
    return f"./{path}" if path.startswith("-") and path != "-" else path


def replay_command(folder: Path, story: str, *options: str) -> str:
    """The line that runs a story, given its path within the output folder."""
    return shell_line(["redquake", "replay", as_argument(str(folder / story)), *options])


def here_document(command: str, lines: list[str]) -> list[str]:
    """Give `lines` to a command's input, with nothing in them expanded."""
    end = "END"
    while end in lines:
        end += "_"
    return [f"{command} <<'{end}'", *lines, end]


def _escaped(character: str) -> str:
    if character.isprintable() and character not in "'\\":
        return character
    return "".join(f"\\x{byte:02x}" for byte in os.fsencode(character))
