"""One run's folder and child processes. None of them outlives us, however we end."""

import fcntl
import os
import resource
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path

from redquake_worlds.options import environment_without_password
from redquake_worlds.process.backend import ProcessGroup, spoken_ending
from redquake_worlds.world import WorldError

LABEL = "redquake-play-"

_LOCK = "in-use"
_MARKER = "born-here"  # each child has it open as file 9, and so has a daemon that one leaves
_OPEN_FILES = 16384
_LOG_TAIL_BYTES = 8192

# It reads each child's process group, and acts when its input closes: at the end of the run, or
# when we are killed. libfaketime leaves shared memory behind a process that did not exit by itself.
_CLEANER = f"""
trap '' HUP INT TERM
while read -r pid; do
    groups="$groups -$pid"
    shared="$shared /dev/shm/faketime_shm_$pid /dev/shm/sem.faketime_sem_$pid"
done
kill -9 $groups
cd /proc && for pid in [0-9]*; do
    [ "$pid/fd/9" -ef "$FOLDER/{_MARKER}" ] && kill -9 "$pid"
done
rm -rf "$FOLDER" $shared || {{ sleep 1; rm -rf "$FOLDER"; }}
"""
# A child reports by itself, so there is no moment at which it runs and the cleaner does not know.
_REPORT_AND_RUN = 'echo $$ >&2 && exec "$@" 2>&1 9>>"$0"'


class Child(ProcessGroup):
    """It is reaped only at the end of the run."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        super().__init__(process.pid)
        self._process = process

    def ending(self) -> str | None:
        ended = os.waitid(os.P_PID, self.group, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        if ended is None:
            return None
        has_exited = ended.si_code == os.CLD_EXITED
        return spoken_ending(ended.si_status if has_exited else -ended.si_status)

    def reap(self) -> None:
        self.kill()
        self._process.wait()
        self._is_reaped = True


class Workspace:
    """Nothing is made until it is needed."""

    def __init__(self) -> None:
        self.on_close = ExitStack()
        self._children: list[Child] = []

    def home(self, host: str) -> Path:
        home = self._folder / host
        home.mkdir(exist_ok=True)
        return home

    def launch(
        self,
        host: str,
        command: Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        stdin: int = subprocess.DEVNULL,
    ) -> Child:
        """Run it in the host's home. All that it prints goes to `log(host)`."""
        with self.log_file(host).open("ab") as log:
            child = Child(
                subprocess.Popen(
                    ["/bin/sh", "-c", _REPORT_AND_RUN, self._folder / _MARKER, *command],
                    cwd=self.home(host),
                    env={**environment_without_password(), **(env or {})},
                    stdin=stdin,
                    stdout=log,
                    stderr=self._cleaner.stdin,
                    start_new_session=True,
                )
            )
        self._children.append(child)
        return child

    def log(self, host: str) -> str:
        """Its last lines."""
        with self.log_file(host).open("a+b") as log:
            skipped = log.seek(max(0, log.tell() - _LOG_TAIL_BYTES))
            text = log.read().decode(errors="replace")
        return text.split("\n", 1)[-1] if skipped else text

    def close(self) -> None:
        # One that was stopped before it reported would block the cleaner.
        for child in self._children:
            child.kill()
        self.on_close.close()

    def log_file(self, host: str) -> Path:
        return self._folder / f"{host}.log"

    @cached_property
    def _folder(self) -> Path:
        try:
            folder = Path(tempfile.mkdtemp(prefix=LABEL)).absolute()
        except OSError as error:
            raise WorldError(f"cannot make a folder for the nodes: {error}") from None
        self.on_close.callback(shutil.rmtree, folder, ignore_errors=True)
        # Locked before it has its name, or another run could take the folder for a leftover.
        lock = self.on_close.enter_context((folder / "locking").open("w"))
        fcntl.flock(lock, fcntl.LOCK_EX)
        Path(lock.name).rename(folder / _LOCK)
        return folder

    @cached_property
    def _cleaner(self) -> subprocess.Popen[bytes]:
        cleaner = subprocess.Popen(
            ["/bin/sh", "-c", _CLEANER],
            env={"PATH": os.defpath, "FOLDER": str(self._folder)},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self.on_close.callback(self._reap_children)
        return self.on_close.enter_context(cleaner)

    def _reap_children(self) -> None:
        for child in self._children:
            child.reap()


def allow_many_sockets() -> None:
    """Relays for a few clusters at once need more than the usual 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _OPEN_FILES)), hard))


def clear_leftovers() -> None:
    """What a run of this user left when even its cleaner was killed."""
    for lock in Path(tempfile.gettempdir()).glob(f"{LABEL}*/{_LOCK}"):
        folder = lock.parent
        with suppress(OSError):  # it is in use, or gone
            if folder.is_symlink() or folder.stat().st_uid != os.getuid():
                continue
            with lock.open() as held:
                fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
                _kill_started_in(folder.resolve())
                shutil.rmtree(folder)


def _kill_started_in(folder: Path) -> None:
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "fd" / "9").readlink() == folder / _MARKER:
                os.kill(int(process.name), signal.SIGKILL)
