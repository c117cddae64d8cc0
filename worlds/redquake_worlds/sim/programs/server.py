from redquake_reference.server import Server
from redquake_worlds.sim.programs import Boot, Running


async def start(boot: Boot) -> Running:
    await Server(boot.host).listen(*boot.address)
    return Running()
