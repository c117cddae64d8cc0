"""From what the user said to a target that is ready to be tested."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

from redquake_conformance.target.address import parse_address
from redquake_conformance.target.process import TargetProcess
from redquake_conformance.target.survey import survey
from redquake_conformance.target.target import Target
from redquake_core.errors import UsageError
from redquake_reference.engine.profiles import PROFILES


@dataclass(frozen=True)
class Aim:
    url: str | None = field(default=None, repr=False)
    start: str | None = field(default=None, repr=False)  # a command with {port} in it
    disposable: bool = False
    profile: str | None = None


@contextmanager
def open_target(aim: Aim) -> Iterator[Target]:
    if (aim.url is None) == (aim.start is None):
        raise UsageError("give either the target's URL or --start 'COMMAND {port}'")
    if aim.profile is not None and aim.profile not in PROFILES:
        raise UsageError(f"no profile is called {aim.profile!r}; there are {', '.join(PROFILES)}")
    process = None if aim.start is None else TargetProcess(aim.start)
    try:
        address = process.start() if process else parse_address(aim.url or "")
        target = Target(address, aim.disposable or process is not None, process)
        with closing(target):
            survey(target, aim.profile)
            yield target
    finally:
        if process is not None:
            process.stop()


def options_for(target: Target, aim: Aim) -> list[str]:
    """The options of `redquake replay` that aim it at the same target."""
    profile = ["--profile", aim.profile] if aim.profile else []
    if target.process is not None:
        return ["--start", target.name, *profile]
    return ["--target", target.name, *(["--disposable"] if aim.disposable else []), *profile]
