"""From what the user said to a target that is ready to be tested."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace

from redquake_conformance.setup.against import attach_oracle, check_apart
from redquake_conformance.setup.footprint import search_footprint
from redquake_conformance.target.bundled import bundled_target, serve_command
from redquake_conformance.target.process import TargetProcess
from redquake_conformance.target.survey import survey
from redquake_conformance.target.target import Target, ask_at
from redquake_core.errors import UsageError
from redquake_reference.engine.profiles import NEWEST, Profile, profile_named
from redquake_reference.wire import Error
from redquake_worlds.external.address import Address
from redquake_worlds.external.connection import Unreachable, address_to_log_in
from redquake_worlds.external.footprint import Footprint
from redquake_worlds.external.naming import new_prefix
from redquake_worlds.process.workspace import clear_leftovers


@dataclass(frozen=True)
class TargetSpec:
    url: str | None = field(default=None, repr=False)
    start: str | None = field(default=None, repr=False)  # a command with {port} in it
    bundled: bool = False
    disposable: bool = False
    profile: str | None = None
    restart: bool = False  # its data must survive a stop and a start
    replica: str | None = field(default=None, repr=False)  # a URL
    against: str | None = field(default=None, repr=False)  # a URL, or a command with {port} in it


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
    if spec.restart and spec.start is None:
        raise UsageError(
            "--restart needs --start 'COMMAND {port}', with a server that saves its data"
        )
    if spec.replica is not None and spec.url is None:
        raise UsageError("--replica needs the URL of its primary as the target")
    given = None if spec.profile is None else profile_named(spec.profile)
    clear_leftovers()
    with ExitStack() as stack:
        oracle = None
        if spec.against is not None:
            oracle = _open_oracle(stack, spec.against, spec.profile, footprint)
            given = oracle.profile

        def before_any_write(target: Target) -> None:
            if oracle is not None:
                check_apart(target, oracle)
            before_writing(target)

        if spec.url is not None:
            target = Target(address_to_log_in(spec.url), spec.disposable)
        elif spec.start is not None:
            process = TargetProcess(spec.start)
            stack.callback(process.stop)
            target = Target(process.start(), disposable=True, process=process)
            target.keeps_data = spec.restart
        else:
            serve = (
                f"{serve_command('server')} --profile {(given or likely or NEWEST).release.name}"
            )
            target = stack.enter_context(bundled_target(serve))
        stack.callback(target.close)
        stack.callback(target.delete_again)
        target.footprint = footprint or search_footprint()
        survey(target, given, likely, before_any_write)
        if oracle is not None:
            before_writing(oracle)
            attach_oracle(target, oracle)
        if spec.replica is not None:
            target.given_replica = _replica_of(target, spec.replica)
        yield target


def _open_oracle(
    stack: ExitStack, against: str, profile: str | None, footprint: Footprint | None
) -> Target:
    """It is disposable only if we start it: --disposable speaks of the target alone."""
    if "{port}" in against:
        spec = TargetSpec(start=against, profile=profile)
    elif "://" in against:
        spec = TargetSpec(against, profile=profile)
    else:
        raise UsageError("--against takes a URL, or a command with {port} in it")
    try:
        return stack.enter_context(open_target(spec, footprint))
    except UsageError as error:
        raise UsageError(f"--against: {error}") from None


def _replica_of(target: Target, url: str) -> Address:
    address = replace(address_to_log_in(url), database=target.address.database)
    if target.cluster is not None:
        raise UsageError("--replica is for one primary and its replica, and not for a cluster")
    try:
        answers = [ask_at(address, b"TYPE", new_prefix()), ask_at(address, b"INFO", b"replication")]
    except Unreachable as error:
        raise UsageError(f"cannot read the replica {address.shown}: {error}") from None
    if isinstance(answers[0], Error) and answers[0].code in ("NOAUTH", "NOPERM"):
        raise UsageError(f"cannot read the replica {address.shown}: it answers {answers[0].code}")
    is_primary = isinstance(answers[1], bytes) and b"role:master" in answers[1]
    if is_primary or address.endpoint == target.address.endpoint:
        raise UsageError(f"{address.shown} is not a replica")
    return address


def options_for(target: Target, spec: TargetSpec) -> list[str]:
    """The options of `redquake replay` that aim it at the same target."""
    profile = ["--profile", spec.profile] if spec.profile else []
    profile += ["--against", target.oracle.name] if target.oracle else []
    if spec.bundled:
        return ["--bundled", *profile]
    if target.process is not None:
        return ["--start", target.name, *["--restart"] * spec.restart, *profile]
    if target.given_replica is not None:
        profile += ["--replica", target.given_replica.shown]
    return ["--target", target.name, *(["--disposable"] if spec.disposable else []), *profile]
