"""Runs `redquake serve` for a fixture. It ends with the test, or with pytest if that is killed."""

import re
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from urllib.parse import urlsplit

from redquake_core.errors import UsageError
from redquake_worlds.process.workspace import Workspace

_NAME = "serve"
_START_LIMIT_S = 60
_POLL_S = 0.02
# The last line that `serve` prints as it starts, and before that a line for each node.
_ENTRY = re.compile(r"^(?:Listening on|The .+ is at|Service .+: ask) (redis://\S+:\d+).*\n", re.M)
_NODE = re.compile(r"  (redis://\S+)  pid \d+$", re.M)


@dataclass(frozen=True)
class Served:
    url: str  # where clients start
    urls: list[str]  # of all its nodes, that one first

    @property
    def host(self) -> str:
        return str(urlsplit(self.url).hostname)

    @property
    def port(self) -> int:
        return int(self.url.rpartition(":")[2])


@contextmanager
def serving(*words: object) -> Iterator[Served]:
    arguments = [str(word) for word in words]
    with closing(Workspace()) as workspace:
        process = workspace.launch(
            _NAME,
            [sys.executable, "-m", "redquake", "serve", "--port", "0", *arguments],
            env={"TMPDIR": str(workspace.home(_NAME)), "REDQUAKE_REQUIREPASS": ""},
        )
        deadline_s = time.monotonic() + _START_LIMIT_S
        while not (entry := _ENTRY.search(said := workspace.log(_NAME))):
            if process.ending() or time.monotonic() > deadline_s:
                raise UsageError(f"`redquake serve` did not start: {workspace.log(_NAME).strip()}")
            time.sleep(_POLL_S)
        yield Served(entry[1], list(dict.fromkeys([entry[1], *_NODE.findall(said)])))
