"""A program's processes, and the pipes to them."""

import array
import fcntl
import os
import socket
import subprocess
import sys
import termios
import tty
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from functools import partial

from redquake_chaos.actors.program.command import Program
from redquake_chaos.actors.program.protocol import LONGEST_LINE
from redquake_worlds.process import descendants
from redquake_worlds.process.host import RealLoop
from redquake_worlds.process.tree import ProcessTree

_READ_BYTES = 1 << 16
_READS_TO_DRAIN = 64  # more than a pipe or a terminal holds


class ProgramProcess:
    """Its callbacks come outside any host, also after a crash: what was printed has happened.

    Its stdout is a terminal, to which every language writes a line at once. Into a pipe most keep
    lines back, and a record that died in a buffer would read as a lost job.
    """

    def __init__(
        self,
        program: Program,
        variables: Mapping[str, str],
        loop: RealLoop,
        *,
        on_stdout: Callable[[str], object],
        on_stderr: Callable[[str], object],
        on_exit: Callable[[int], None],
    ) -> None:
        self._loop = loop
        self._outside = loop.scheduler.outside
        self._on_stderr = on_stderr
        self._on_exit = on_exit
        self._tree: ProcessTree | None = None
        self._has_exited = False
        self._unsent = bytearray()
        self._partial_lines: dict[int, bytes] = {}
        with ExitStack() as theirs, ExitStack() as ours:

            def pair(our_end: int, their_end: int) -> tuple[int, int]:
                ours.callback(os.close, our_end)
                theirs.callback(os.close, their_end)
                os.set_blocking(our_end, False)
                return our_end, their_end

            self._stdin, stdin = pair(*reversed(os.pipe()))
            output, stdout = pair(*os.openpty())
            errors, stderr = pair(*os.pipe())
            tty.setraw(stdout)
            self._control, control = map(ours.enter_context, socket.socketpair())
            theirs.enter_context(control)
            self._subreaper = subprocess.Popen(
                [
                    sys.executable,
                    "-IS",
                    descendants.__file__,
                    str(control.fileno()),
                    *program.words,
                ],
                cwd=program.folder,
                env={**variables, "TERM": "dumb", "NO_COLOR": "1"},
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                pass_fds=[control.fileno()],
                start_new_session=True,
            )
            self._outputs = {output: on_stdout, errors: on_stderr}
            for fd, on_line in {
                **self._outputs,
                self._control.fileno(): self._hear_subreaper,
            }.items():
                self._outside.add_reader(fd, self._read, fd, on_line)
                ours.callback(self._outside.remove_reader, fd)
            ours.callback(self._outside.remove_writer, self._stdin)
            self._on_close = ours.pop_all()

    @property
    def is_working(self) -> bool:
        return self._tree is None or self._tree.is_working()

    @property
    def has_unread_input(self) -> bool:
        fcntl.ioctl(self._stdin, termios.FIONREAD, count := array.array("i", [0]))
        return bool(count[0])

    def write(self, data: bytes = b"") -> None:
        self._unsent += data
        with suppress(BlockingIOError):
            try:
                del self._unsent[: os.write(self._stdin, self._unsent)]
            except BrokenPipeError:
                self._unsent.clear()
        if self._unsent:
            self._outside.add_writer(self._stdin, self.write)
        else:
            self._outside.remove_writer(self._stdin)

    def send_signal(self, number: int) -> None:
        if self._tree is not None and self._tree.group in self._tree.members():
            with suppress(ProcessLookupError):
                os.kill(self._tree.group, number)

    def close(self) -> None:
        self._has_exited = True
        if self._tree is not None:
            self._tree.kill()
        with self._on_close:
            self._control.shutdown(socket.SHUT_WR)
            self._drain()
        self._subreaper.wait()  # which is soon, as all that it waits for are dying

    def _hear_subreaper(self, line: str) -> None:
        if self._tree is None:
            self._tree = ProcessTree(int(line), self._subreaper.pid)
            self._loop.adopt(self._tree)
            with suppress(ConnectionError):  # the subreaper's end is heard of next
                self._control.send(b".")  # the program may now start
        else:
            self._tree.kill()  # its id is free for another from now on
            self._end(int(line))

    def _end(self, code: int) -> None:
        if not self._has_exited:
            self._has_exited = True
            self._drain()
            self._on_exit(code)

    def _drain(self) -> None:
        for fd, on_line in self._outputs.items():
            read = partial(self._read, fd, on_line)
            all(read() for _ in range(_READS_TO_DRAIN))
            # With no end of line it may be half of an answer, so it is only logged.
            if rest := self._partial_lines.pop(fd, b""):
                self._on_stderr(rest.decode(errors="replace"))

    def _read(self, fd: int, on_line: Callable[[str], object]) -> bool:
        """Say whether there was anything."""
        try:
            data = os.read(fd, _READ_BYTES)
        except BlockingIOError:
            return False
        except OSError:  # as a terminal's end shows
            data = b""
        if not data:
            self._outside.remove_reader(fd)
            if fd not in self._outputs:
                self._end(self._subreaper.wait())
        *lines, rest = (self._partial_lines.pop(fd, b"") + data).split(b"\n")
        self._partial_lines[fd] = rest[:LONGEST_LINE]
        for line in lines:
            on_line(line.decode(errors="replace").removesuffix("\r"))
        return bool(data)
