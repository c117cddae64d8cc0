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
    from redquake_worlds.world import WorldKind


def replay(
    path: Annotated[Path, typer.Argument(metavar="STORY")],
    on: options.On = "sim",
    server: options.Server = None,
    proxy: options.Proxy = None,
    target: Annotated[
        str | None,
        typer.Option(metavar="URL", help="The server for a conformance story."),
    ] = None,
    start: conform.Start = None,
    bundled: conform.Bundled = False,
    disposable: conform.Disposable = False,
    profile: conform.Profile = None,
    out: options.Out = options.DEFAULT_OUT,
    as_json: options.Json = False,
) -> None:
    """Play a saved story again.

    Exit codes are those of the command that found it: a story of a scenario that is known to break
    is as expected (exit 0) when it breaks it, and a finding (exit 1) when it does not.

    Example: redquake replay redquake-report/stories/lock-plain-delete-1a2b3c4d.json
    """
    from redquake_worlds.registry import open_world

    world = open_world(WorldOptions(on, server, proxy))
    story = read_story(path)
    check_folder(out)
    if not isinstance(story, ChaosStory):
        from redquake_conformance.replay import replay as replay_commands
        from redquake_conformance.target.opening import Aim

        if world.options.given:
            raise UsageError(f"{path} is a conformance story, which takes --target and not --on")
        if not (target or start or bundled):
            raise UsageError(f"{path} is a conformance story: give --target URL, or --start")
        publish(
            [replay_commands(story, Aim(target, start, bundled, disposable, profile))], out, as_json
        )
    if target or start or bundled or disposable or profile:
        raise UsageError(f"{path} is a chaos story, which plays in a world and takes no --target")
    publish([_replay_chaos(path, story, world)], out, as_json)


def _replay_chaos(path: Path, story: ChaosStory, world: "WorldKind") -> Outcome[ChaosResult]:
    from redquake_chaos.catalogue import scenario_named
    from redquake_chaos.player import Stage
    from redquake_chaos.replay import replay as replay_story

    try:
        return replay_story(Stage(scenario_named(story.scenario), world), story)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
