"""A target that we start, and start again when it crashes."""

import contextlib
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import threading
import time
from collections import deque
from random import SystemRandom
from typing import IO

from redquake_core.errors import UsageError
from redquake_core.text import hide_passwords, printable
from redquake_worlds.external.address import Address
from redquake_worlds.options import environment_without_password

START_SECONDS = 30.0
# The system gives none of these to a program that asks for any port, nor a cluster's bus above.
_PORTS = range(12_000, 22_000)
_PORTS_TRIED = 100
_OUTPUT_LINES = 40
_LINE_BYTES = 1000
_SECRET_OPTION = re.compile(
    r"(?:^-a$|(?:^|\s|-)[\w-]*(?:pass|auth|secret|token)[\w-]*(?:$|[=\s]['\"]?([^\s'\"]+)))",
    re.IGNORECASE,
)

# Ends the target's process group when our pipe closes, as it does even if we are killed.
_WARDEN = (
    "import os, signal, sys; signal.signal(signal.SIGTERM, signal.SIG_IGN); "
    "sys.stdin.read(); os.killpg(0, 9)"
)


class TargetProcess:
    def __init__(self, template: str) -> None:
        try:
            self._words = shlex.split(template)
        except ValueError as error:
            raise UsageError(f"--start: {error}") from None
        if not any("{port}" in word for word in self._words):
            raise UsageError("--start needs {port} in its command, as in 'my-server --port {port}'")
        self._secrets = _secrets_in(self._words)
        self.name = self._masked(template)
        self._running: contextlib.ExitStack | None = None

    def start(self) -> Address:
        self.stop()
        self._running = contextlib.ExitStack()
        port = claim_port(self._running)
        self._spawn([word.replace("{port}", str(port)) for word in self._words], self._running)
        deadline_s = time.monotonic() + START_SECONDS
        while (ending := self.ending()) is None and time.monotonic() < deadline_s:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
                return Address.loopback(port)
            time.sleep(0.005)
        problem = f"{ending} before it listened" if ending else f"is not listening on port {port}"
        last_words = "".join(f": {printable(line)}" for line in self.output()[-1:])
        raise UsageError(f"{self._words[0]} {problem}{last_words}")

    def _spawn(self, words: list[str], running: contextlib.ExitStack) -> None:
        warden = subprocess.Popen(
            [sys.executable, "-IS", "-c", _WARDEN], stdin=subprocess.PIPE, process_group=0
        )
        running.enter_context(warden)
        self._group = warden.pid
        try:
            self._process = subprocess.Popen(
                words,
                env=environment_without_password(),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                process_group=warden.pid,
            )
        except OSError as error:
            raise UsageError(f"cannot start {words[0]}: {error.strerror}") from None
        running.callback(self._process.wait)
        running.callback(self._process.kill)
        running.callback(os.killpg, warden.pid, signal.SIGKILL)
        self._lines: deque[bytes] = deque(maxlen=_OUTPUT_LINES)
        self._reader = threading.Thread(
            target=_keep_lines, args=(self._process.stdout, self._lines), daemon=True
        )
        self._reader.start()

    def stop(self) -> None:
        if self._running is not None:
            self._running.close()

    def let_end(self, seconds: float, *, is_stopping: bool) -> bool:
        """Gives it time to save its data, after SIGTERM if need be. Says whether it has ended."""
        if not is_stopping:
            os.killpg(self._group, signal.SIGTERM)
        self._reader.join(seconds)  # a wrapper may end before the server, which shares its output
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(0 if self._reader.is_alive() else seconds)
        return not self._reader.is_alive() and self.ending() is not None

    def ending(self) -> str | None:
        """How it ended, if it has."""
        status = self._process.poll()
        if status is None:
            return None
        if status < 0:
            return f"was ended by a signal ({signal.strsignal(-status)})"
        return f"exited with status {status}"

    def output(self) -> list[str]:
        self._reader.join(timeout=0.5 if self.ending() else 0)
        return [self._masked(line.decode(errors="replace").rstrip()) for line in self._lines.copy()]

    def _masked(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(shlex.quote(secret), "***").replace(secret, "***")
        return hide_passwords(text)


def claim_port(held: contextlib.ExitStack) -> int:
    """A free port. If another server took it while ours starts, we would flush that one.

    A UDP socket of the same number tells other runs that it is taken, and leaves TCP to the server.
    """
    for port in SystemRandom().sample(_PORTS, min(len(_PORTS), _PORTS_TRIED)):
        with contextlib.ExitStack() as claim, contextlib.suppress(OSError):
            claim.enter_context(socket.socket(type=socket.SOCK_DGRAM)).bind(("127.0.0.1", port))
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
            held.push(claim.pop_all())
            return port
    raise UsageError(f"--start found no free port from {_PORTS[0]} to {_PORTS[-1]}")


def _secrets_in(words: list[str]) -> list[str]:
    """What follows an option such as --requirepass, in the same word or the next."""
    found = []
    for word, following in zip(words, [*words[1:], ""], strict=True):
        if match := _SECRET_OPTION.search(word):
            found.append(match[1] or following)
    return [secret for secret in found if secret]


def _keep_lines(pipe: IO[bytes], lines: deque[bytes]) -> None:
    with pipe:
        while line := pipe.readline(_LINE_BYTES):
            lines.append(line)
