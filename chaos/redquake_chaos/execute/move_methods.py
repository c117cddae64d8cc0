"""The methods by which a world's cluster can move slots. Its server is asked."""

from contextlib import closing

from redquake_chaos.recording import Recorder
from redquake_chaos.scenarios.scenario import Scenario
from redquake_core.chaos import USUAL_LATENCY_US
from redquake_core.steps import MoveMethod
from redquake_worlds.options import WorldOptions
from redquake_worlds.resharding.console import Console
from redquake_worlds.resharding.moving_atomically import dialect_at
from redquake_worlds.systems import SINGLE
from redquake_worlds.world import World, WorldKind

_answers: dict[WorldOptions, bool] = {}


def usable_methods(scenario: Scenario, world: WorldKind) -> tuple[MoveMethod, ...]:
    """Those that the scenario allows and the world has."""
    allowed = scenario.reshard_policy.methods if scenario.reshard_policy else ()
    if "atomic" in allowed and _is_atomic(world):
        return allowed
    return tuple(method for method in allowed if method != "atomic")


def why_not_atomic(world: WorldKind) -> str:
    server = world.options.server or world.options.image or "the bundled server"
    return (
        f"{server} has no atomic slot migration, which came with Redis 8.4 and Valkey 9; "
        "name such a server by --on local --server PROGRAM"
    )


def _is_atomic(world: WorldKind) -> bool:
    options = world.options
    if (options.server or options.image) and options not in _answers:
        recorder = Recorder(SINGLE, on_client_crash=lambda _: None, on_election=lambda: None)
        run = world.create(0, USUAL_LATENCY_US, recorder)
        recorder.now_ns = run.now_ns
        _answers[options] = run.run(_has_a_dialect(run))
    return _answers.get(options, False)


async def _has_a_dialect(world: World) -> bool:
    with closing(Console(await world.start(SINGLE))) as console:
        return await dialect_at(console, SINGLE.names[0]) is not None
