"""twemproxy, whose program is called nutcracker."""

import json

from redquake_worlds.process.backend import Launch
from redquake_worlds.process.programs import Plan
from redquake_worlds.process.programs.resp import RespProgram
from redquake_worlds.systems import System
from redquake_worlds.systems.sharded import PROXY

DISTRIBUTIONS = {"modulo": "modula", "random": "random", "ring": "ketama"}

_LOG = ("-o", "/dev/stderr")  # Debian's build would write under /var/log


def cannot_run(system: System) -> str | None:
    placements = {node.settings["placement"] for node in system.nodes if node.program == PROXY}
    if placements <= DISTRIBUTIONS.keys():
        return None
    return f"twemproxy cannot be {system.description}; leave out --proxy for the bundled one"


class Twemproxy(RespProgram):
    def __init__(self, executable: str, plan: Plan) -> None:
        super().__init__(plan)
        self._executable = executable

    def launch(self) -> Launch:
        plan = self.plan
        settings = dict(plan.node.settings)
        placement = settings.pop("placement")
        names = [shard.name for shard in plan.system.first_shards]
        pool = {
            "listen": "{}:{}".format(*plan.port.private),
            "redis": "true",
            "hash": "fnv1a_64",  # as the bundled proxy, so that a story finds its keys in place
            "hash_tag": "{}",
            "distribution": DISTRIBUTIONS[placement],
            **settings,
        }
        lines = ["pool:", *(f"  {name}: {json.dumps(value)}" for name, value in pool.items())]
        lines.append("  servers:")
        lines += ("   - {}:{}:1 {}".format(*plan.ports[name][0].public, name) for name in names)
        config = f"{'+'.join(names)}.yml"  # it is restarted with another, to reshard
        stats_host, stats_port = plan.ports[plan.node.name][1].private
        return Launch(
            [self._executable, "-c", config, "-a", stats_host, "-s", str(stats_port), *_LOG],
            {config: "\n".join(lines) + "\n"},
        )

    async def identify(self) -> str:
        return "twemproxy"
