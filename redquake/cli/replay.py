from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from redquake.cli import conform, options
from redquake.cli.publish import check_folder, publish
from redquake_core.chaos import ChaosResult, ChaosStory
from redquake_core.errors import UsageError
from redquake_core.story import read_story
from redquake_core.verdict import Outcome
from redquake_worlds.options import WorldOptions

if TYPE_CHECKING:
    from redquake_chaos.scenarios.scenario import Scenario
    from redquake_worlds.world import WorldKind


def replay(
    path: Annotated[Path, typer.Argument(metavar="STORY")],
    on: options.On = None,
    server: options.Server = None,
    proxy: options.Proxy = None,
    image: options.Image = None,
    target: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Run against this server of yours."),
    ] = None,
    toxiproxy: options.Toxiproxy = None,
    compose: options.Compose = None,
    entry: options.Entry = None,
    without: options.Without = None,
    code: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Run this file, which defines the story's scenario."),
    ] = None,
    start: conform.Start = None,
    bundled: conform.Bundled = False,
    restart: conform.Restart = False,
    replica: conform.Replica = None,
    against: conform.Against = None,
    disposable: conform.Disposable = False,
    profile: conform.Profile = None,
    out: options.Out = options.DEFAULT_REPLAY_OUT,
    as_json: options.Json = False,
) -> None:
    """Run a saved story again.

    Exit codes are those of the command that found it: a story of a scenario that is known to break
    is as expected (exit 0) when it breaks it, and a finding (exit 1) when it does not.

    Example: redquake replay redquake-report/stories/lock-plain-delete-1a2b3c4d.json
    """
    from redquake_worlds.registry import open_world

    stack = options.stack_options(compose, entry, without)
    where = WorldOptions(
        "sim" if on is None else on, server, proxy, image, target, toxiproxy, *stack
    )
    story = read_story(path)
    check_folder(out)
    if not isinstance(story, ChaosStory):
        from redquake_conformance.replay import replay as replay_commands
        from redquake_conformance.setup.opening import TargetSpec

        if other := next((name for name in where.given if name != "target"), None):
            raise UsageError(
                f"{path} is a conformance story, which takes --target and not --{other}"
            )
        if not (target or start or bundled):
            raise UsageError(
                f"{path} is a conformance story: give --target URL, --start or --bundled"
            )
        spec = TargetSpec(target, start, bundled, disposable, profile, restart, replica, against)
        publish([replay_commands(story, spec)], out, as_json)
    if restart or replica or against:
        raise UsageError(
            f"{path} is a chaos story, which takes no --restart, --replica or --against"
        )
    if start or bundled or disposable or profile:
        raise UsageError(
            f"{path} is a chaos story, which takes no --start, --bundled, --disposable or --profile"
        )

    def world_for(scenario: "Scenario") -> "WorldKind":
        return open_world(scenario.usual_world(where) if on is None else where)

    publish([_replay_chaos(path, story, world_for, code)], out, as_json)


def _replay_chaos(
    path: Path, story: ChaosStory, world_for: Callable[["Scenario"], "WorldKind"], code: Path | None
) -> Outcome[ChaosResult]:
    from redquake.replaying import replay_own
    from redquake_chaos.execute.setup import Setup
    from redquake_chaos.replay import replay as replay_story
    from redquake_chaos.scenarios.catalogue import scenario_named
    from redquake_chaos.scenarios.user.sources import is_in_a_file

    def run(scenario: "Scenario") -> Outcome[ChaosResult]:
        return replay_story(Setup(scenario, world_for(scenario)), story)

    try:
        if is_in_a_file(story.scenario):
            return replay_own(story, path, code, run)
        if code is not None:
            raise UsageError("--code is for a story of your own scenario, and this is not one")
        return run(scenario_named(story.scenario))
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
