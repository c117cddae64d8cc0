from redquake_chaos.actors.env import Env


class PrimaryReads:
    """Linearizable while there is one primary: it runs one command at a time."""

    key = "register"

    def __init__(self, env: Env) -> None:
        self.writer = self.reader = env.primary()

    async def write(self, value: int) -> None:
        await self.writer.call("SET", self.key, value)

    async def read(self) -> int | None:
        value = await self.reader.call("GET", self.key)
        return int(value) if isinstance(value, bytes) else None


class ReplicaReads(PrimaryReads):
    """Broken: the primary acknowledges a write before any replica has it."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        _, *replicas = env.system.running("server")
        self.reader = env.connection(replicas[env.client % len(replicas)])
