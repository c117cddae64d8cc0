"""`redquake serve`: the bundled server on a real socket."""

import os
import signal
from enum import StrEnum
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated

import typer

from redquake_core.errors import UsageError

if TYPE_CHECKING:
    from redquake_reference.engine.config import Config


class System(StrEnum):
    SERVER = "server"


def serve(
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, help="The port; 0 takes a free one.")
    ],
    system: Annotated[System, typer.Argument(help="What to start.")] = System.SERVER,
    bind: Annotated[str, typer.Option(metavar="ADDR", help="The address.")] = "127.0.0.1",
    maxmemory: Annotated[
        str, typer.Option(metavar="SIZE", help="A limit on the data, such as 100mb; 0 is none.")
    ] = "0",
    maxmemory_policy: Annotated[
        str, typer.Option(metavar="NAME", help="What to evict at the limit, such as allkeys-lru.")
    ] = "noeviction",
    requirepass: Annotated[
        str,
        typer.Option(
            metavar="PASSWORD",
            envvar="REDQUAKE_REQUIREPASS",
            show_default=False,
            help="The password that clients must give.",
        ),
    ] = "",
) -> None:
    """Run the bundled server until Ctrl-C. It keeps its data in memory only.

    Example: redquake serve --port 7000
    """
    import asyncio

    if not bind:
        raise UsageError("--bind needs an address, such as 127.0.0.1")
    config = _config(maxmemory, maxmemory_policy, requirepass)
    new_loop = import_module("uvloop").new_event_loop if find_spec("uvloop") else None
    with asyncio.Runner(loop_factory=new_loop) as runner:
        runner.run(_serve(bind, port, config))


def _config(maxmemory: str, policy: str, password: str) -> "Config":
    from redquake_reference.engine.config import Config, Policy, parse_memory_bytes

    try:
        maxmemory_bytes = parse_memory_bytes(maxmemory)
    except ValueError:
        raise UsageError(f"--maxmemory {maxmemory} is not a size such as 100mb") from None
    if policy.lower() not in list(Policy):
        raise UsageError(f"--maxmemory-policy {policy} is not one of {', '.join(Policy)}")
    return Config(maxmemory_bytes, Policy(policy.lower()), password=os.fsencode(password))


async def _serve(address: str, port: int, config: "Config") -> None:
    import asyncio

    from redquake_core.host import RealHost
    from redquake_reference.server import Server
    from redquake_reference.server.connection import format_address

    # An exception from a signal handler could land inside a command, or be lost in a callback.
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
    server = Server(RealHost(), config)
    try:
        listener = await server.listen(address, port)
    except (OSError, UnicodeError) as error:
        raise UsageError(f"cannot listen on {address} port {port}: {_reason(error)}") from None
    for bound in listener.sockets:
        print(f"Listening on redis://{format_address(bound.getsockname())}", flush=True)
    await stop.wait()
    server.close()


def _reason(error: Exception) -> str:
    number = getattr(error, "errno", None) or 0
    return os.strerror(number) if number > 0 else str(error)
