"""The process of a bundled node. It runs the simulation's program, on real sockets and files."""

import asyncio
import logging
import sys
from pathlib import Path
from typing import Any

import msgspec

from redquake_core.host import RealHost
from redquake_reference.storage import RealDisk
from redquake_worlds.process.programs import Plan
from redquake_worlds.sim.programs import PROGRAMS, Boot


class _Host(RealHost):
    def __init__(self) -> None:
        super().__init__()
        self.disk = RealDisk(Path("data"))


class _LoopBehindRelays(asyncio.SelectorEventLoop):
    """The node believes that it listens at its public ports, and so announces those."""

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self._private = {port.public[1]: port.private for port in plan.ports[plan.node.name]}

    async def create_server(  # type: ignore[override]
        self, protocol_factory: Any, host: str, port: int, **options: Any
    ) -> asyncio.Server:
        return await super().create_server(protocol_factory, *self._private[port], **options)


async def _serve(plan: Plan) -> None:
    """As in the simulation, an exception that nothing catches is the node's death."""
    loop = asyncio.get_running_loop()
    death = loop.create_future()

    def die(error: BaseException) -> None:
        if not death.done():
            death.set_exception(error)

    loop.set_exception_handler(
        lambda _, context: die(context.get("exception") or RuntimeError(context["message"]))
    )
    addresses = {name: ports[0].public for name, ports in plan.ports.items()}
    bus_ports = {ports[0].public: ports[-1].public[1] for ports in plan.ports.values()}
    boot = Boot(_Host(), plan.node, plan.system, addresses, die, bus_ports)
    await PROGRAMS[plan.node.program](boot)
    await death


def run(plan_file: Path) -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    plan = msgspec.json.decode(plan_file.read_bytes(), type=Plan)
    with asyncio.Runner(loop_factory=lambda: _LoopBehindRelays(plan)) as runner:
        runner.run(_serve(plan))


if __name__ == "__main__":
    run(Path(sys.argv[1]))
