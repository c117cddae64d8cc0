"""All the actors of one run, and what they have in common."""

import sys
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from redquake_chaos.actors.actor import Actor
from redquake_chaos.actors.messages import Record
from redquake_chaos.recording import Recorder
from redquake_core.history import spoken_time
from redquake_core.text import printable

if TYPE_CHECKING:
    from redquake_chaos.actors.shared import SharedObject

_LOG_LINES = 200
_LONGEST_LINE = 2000
_LINES_AT_EACH_END = 100


class ClientLog:
    """What a client printed. Faults come early and a long wait may follow, so both ends stay."""

    def __init__(self) -> None:
        self._first: list[str] = []
        self._last: deque[str] = deque(maxlen=_LINES_AT_EACH_END)
        self._count = 0
        self._latest: str | None = None
        self._times = 0  # that the latest has come in a row

    def add(self, time: str, text: str) -> None:
        self._times = self._times + 1 if text == self._latest else 1
        self._latest = text
        if self._times > 2:
            lines = self._last or self._first
            lines[-1] = f"[{time}] {text} (the last of {self._times:,} times)\n"
        else:
            lines = self._first if self._count < _LINES_AT_EACH_END else self._last
            lines.append(f"[{time}] {text}\n")
            self._count += 1

    def __iter__(self) -> Iterator[str]:
        yield from self._first
        if left_out := self._count - len(self._first) - len(self._last):
            yield f"… ({left_out:,} left out)\n"
        yield from self._last


@dataclass(frozen=True)
class ActorOptions:
    imports_anew: bool = False  # no template has imported a library for it
    shows_output: bool = False  # on this process's terminal, as it comes


class Actors:
    def __init__(self, recorder: Recorder, options: ActorOptions) -> None:
        self.options = options
        self.on_close = ExitStack()
        self.logs: dict[str, ClientLog] = defaultdict(ClientLog)
        self.arcs: set[tuple[str, int, int]] = set()  # see `Reached`
        self.records: dict[str, list[Record]] = defaultdict(list)  # by kind
        self.shared: SharedObject | None = None
        self._recorder = recorder
        self._raw_logs: dict[str, Path] = {}
        self._by_client: dict[int, list[Actor]] = defaultdict(list)

    @cached_property
    def folder(self) -> Path:
        made = TemporaryDirectory(prefix="redquake-", ignore_cleanup_errors=True)
        return Path(self.on_close.enter_context(made))

    def add(self, client: int, actor: Actor) -> None:
        self._by_client[client].append(actor)

    async def start(self, client: int) -> None:
        for actor in self._by_client[client]:
            await actor.start()

    def crashed(self, client: int) -> None:
        for actor in self._by_client[client]:
            actor.crashed()

    def log(self, host: str, line: str) -> None:
        time, line = spoken_time(self._recorder.now_ns()), line[:_LONGEST_LINE]
        self.logs[host].add(time, line)
        if self.options.shows_output:
            print(printable(f"{host} [{time}] {line}"), file=sys.stderr)

    def raw_log(self, host: str) -> Path:
        """A file for what it writes to its descriptors, which is added to its log at the end."""
        return self._raw_logs.setdefault(host, self.folder / f"{host}.log")

    def close(self) -> None:
        with self.on_close:
            for actors in self._by_client.values():
                for actor in actors:
                    actor.close()
            for host, log in self._raw_logs.items():
                with log.open("a+", errors="replace") as file:
                    file.seek(0)
                    for line in deque(file, _LOG_LINES):
                        self.log(host, line.removesuffix("\n"))
        for host, lines in self.logs.items():
            self._recorder.node_logged(host, "".join(lines))
        lines_run = (f"{file}:{line}" for file, _, line in self.arcs if line > 0)
        self._recorder.recording.lines = frozenset(lines_run)
        _tell_coverage(self.arcs)


def _tell_coverage(arcs: set[tuple[str, int, int]]) -> None:
    """If coverage.py is measuring this process, what clients ran counts as well."""
    coverage = sys.modules.get("coverage")
    if arcs and coverage and (measurement := coverage.Coverage.current()):
        by_file = defaultdict(set)
        has_branches = measurement.get_option("run:branch")
        for file, before, line in arcs:
            if has_branches or line > 0:
                by_file[file].add((before, line) if has_branches else line)
        data = measurement.get_data()
        (data.add_arcs if has_branches else data.add_lines)(by_file)
