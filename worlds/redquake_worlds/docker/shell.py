"""A container that runs the commands we send it, and ends when we do, however we end."""

import os
import re
import socket
import struct

from redquake_worlds.docker.engine import Engine, asked_to
from redquake_worlds.world import Disturbed, WorldError

_PATIENCE_S = 30
_FRAME = struct.Struct("!4xI")  # the engine sends output in frames, each after its length
_DONE = re.compile(r"redquake-done (\d+)\n$")


class Shell:
    """A command takes a few milliseconds, where `docker exec` takes a hundred."""

    def __init__(self, engine: Engine, container: str) -> None:
        self.container = container
        with asked_to("start a container"):
            streams = dict.fromkeys(("stream", "stdin", "stdout", "stderr"), 1)
            with engine.attach_socket(container, streams) as attached:
                self._socket = socket.socket(fileno=os.dup(attached.fileno()))
            self._socket.settimeout(_PATIENCE_S)
            self._output = self._socket.makefile("rb")
            engine.start(container)

    def run(self, command: str) -> str:
        self.begin(command)
        return self.finish()

    def begin(self, command: str) -> None:
        try:
            self._socket.sendall(f"{command} 2>&1; echo redquake-done $?\n".encode())
        except OSError:
            raise self._gone() from None

    def finish(self) -> str:
        """What the command printed."""
        printed = ""
        try:
            while not (done := _DONE.search(printed)):
                [length] = _FRAME.unpack(self._output.read(_FRAME.size))
                printed += self._output.read(length).decode(errors="replace")
        except (OSError, struct.error):
            raise self._gone() from None
        printed = printed[: done.start()]
        if done[1] != "0":
            raise WorldError(f"a command failed in {self.container}: {' '.join(printed.split())}")
        return printed

    def close(self) -> None:
        self._output.close()
        self._socket.close()

    def _gone(self) -> Disturbed:
        return Disturbed(f"the container {self.container} has ended, or does not answer")
