"""From what the user said to a target that is ready to be tested."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from redquake_conformance.setup.footprint import search_footprint
from redquake_conformance.target.bundled import bundled_target, serve_command
from redquake_conformance.target.process import TargetProcess
from redquake_conformance.target.survey import survey
from redquake_conformance.target.target import Target
from redquake_core.errors import UsageError
from redquake_reference.engine.profiles import NEWEST, Profile, profile_named
from redquake_worlds.external.connection import address_to_log_in
from redquake_worlds.external.footprint import Footprint
from redquake_worlds.process.workspace import clear_leftovers


@dataclass(frozen=True)
class TargetSpec:
    url: str | None = field(default=None, repr=False)
    start: str | None = field(default=None, repr=False)  # a command with {port} in it
    bundled: bool = False
    disposable: bool = False
    profile: str | None = None


@contextmanager
def open_target(
    spec: TargetSpec,
    footprint: Footprint | None = None,
    before_writing: Callable[[Target], None] = lambda target: None,
    likely: Profile | None = None,
) -> Iterator[Target]:
    """The footprint is a search's, unless one is given. `likely` is a story's own profile."""
    if (spec.url is not None) + (spec.start is not None) + spec.bundled != 1:
        raise UsageError("give either the target's URL, or --start 'COMMAND {port}', or --bundled")
    given = None if spec.profile is None else profile_named(spec.profile)
    clear_leftovers()
    with ExitStack() as stack:
        if spec.url is not None:
            target = Target(address_to_log_in(spec.url), spec.disposable)
        elif spec.start is not None:
            process = TargetProcess(spec.start)
            stack.callback(process.stop)
            target = Target(process.start(), disposable=True, process=process)
        else:
            serve = (
                f"{serve_command('server')} --profile {(given or likely or NEWEST).release.name}"
            )
            target = stack.enter_context(bundled_target(serve))
        stack.callback(target.close)
        stack.callback(target.delete_again)
        target.footprint = footprint or search_footprint()
        survey(target, given, likely, before_writing)
        yield target


def options_for(target: Target, spec: TargetSpec) -> list[str]:
    """The options of `redquake replay` that aim it at the same target."""
    profile = ["--profile", spec.profile] if spec.profile else []
    if spec.bundled:
        return ["--bundled", *profile]
    if target.process is not None:
        return ["--start", target.name, *profile]
    return ["--target", target.name, *(["--disposable"] if spec.disposable else []), *profile]
