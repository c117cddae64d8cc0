"""`server`: a system that is one program of the user's choice, such as a broker."""

from collections.abc import Sequence
from pathlib import Path

from redquake_chaos.actors.program.command import folder_of_caller, words_of
from redquake_core.errors import UsageError
from redquake_worlds.systems import System
from redquake_worlds.systems.own import own_system

_Command = str | Sequence[str]


def server(command: _Command, *, ready: _Command | None = None) -> System:
    """For a scenario's `system=`: a server that faults pause, cut off, kill and restart.

    It must listen at `{host}` and `{port}`, and stay in the foreground. It runs in a folder that is
    empty for each story and outlasts its crashes; `{folder}` is that of the file that names it.
    It is up once it takes a connection, and the command `ready`, if given, succeeds.
    """
    return server_in(folder_of_caller(), command, ready)


def server_in(folder: Path, command: _Command, ready: _Command | None = None) -> System:
    def words(line: _Command) -> list[str]:
        first, *rest = (word.replace("{folder}", str(folder)) for word in words_of(line))
        return [str(folder / first) if "/" in first else first, *rest]

    if not any("{port}" in word for word in words(command)):
        raise UsageError("a server's command needs {port}, where the port that it is to take goes")
    return own_system(words(command), [] if ready is None else words(ready))
