"""The engine of what needs no shard: connections, pub/sub, the script cache and INFO."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from redquake_core.host import Host
from redquake_reference.address import format_address
from redquake_reference.engine import COMMANDS, Chooser, Client, Command, Engine
from redquake_reference.engine.commands.info import SECTIONS, Sections, render
from redquake_reference.engine.config import Config
from redquake_reference.engine.context import Context
from redquake_reference.engine.errors import full_name
from redquake_reference.engine.scripts import load_script
from redquake_reference.engine.surroundings import Fields
from redquake_reference.identity import new_id
from redquake_reference.proxy.errors import unsupported
from redquake_reference.proxy.request import Request
from redquake_reference.proxy.router import Router
from redquake_reference.proxy.shard import Words
from redquake_reference.wire import Error, Reply

_OWN_NAMES = frozenset(
    (
        *("PING", "ECHO", "SELECT", "AUTH", "HELLO", "RESET", "QUIT", "INFO", "TIME"),
        *("MULTI", "DISCARD", "UNWATCH", "OBJECT HELP", "XGROUP HELP", "XINFO HELP"),
        *("CLIENT ID", "CLIENT GETNAME", "CLIENT SETNAME", "CLIENT INFO", "CLIENT LIST"),
        *("CLIENT KILL", "CLIENT NO-EVICT", "CLIENT SETINFO", "CLIENT CAPA", "CLIENT HELP"),
    )
)


def is_own(command: Command) -> bool:
    if command.group == "scripting":
        return command.name.startswith(("SCRIPT", "FUNCTION KILL", "FUNCTION HELP"))
    return (
        command.name in _OWN_NAMES
        or command.group in ("pubsub", "acl")
        or "COMMAND" in command.name
    )


def merged(prepared: Sequence[object], replies: Iterable[Reply]) -> list[Reply]:
    """The shard's replies, among those that `for_shard` gave itself."""
    following = iter(replies)
    return [each if isinstance(each, Error) else next(following) for each in prepared]


class Front(Engine):
    def __init__(self, host: Host, router: Router) -> None:
        config = Config(
            router.settings.profile, appendonly=False, password=router.settings.password
        )
        super().__init__(Chooser(host.random), config=config)
        self.started_ms, self.run_id = host.wall_clock_ms(), new_id(host)
        self.commands = {**self.commands, b"INFO": replace(COMMANDS[b"INFO"], run=self._info)}
        self._router = router

    def run_nested(self, client: Client, command: Command, arguments: Sequence[bytes]) -> Reply:
        """A script with no keys runs here, as nothing says on which shard it should."""
        if client.caller is not None and not is_own(command):
            return unsupported(f"'{full_name(command.name)}' in a script that is given no keys")
        return super().run_nested(client, command, arguments)

    def hold_libraries(self, codes: Mapping[bytes, bytes]) -> None:
        """The shards' own, by name, for a function that is given no keys."""
        for library in list(self.libraries):
            if codes.get(library.name) != library.code:
                self.libraries.remove(library.name)
        missing = (code for name, code in codes.items() if name not in self.libraries)
        with self.replaying(self.now_ms):
            loads = [(self.now_ms, 0, (b"FUNCTION", b"LOAD", code)) for code in missing]
            self.replay(loads, self.profile.release)

    def for_shard(self, requests: Sequence[Request]) -> list[Words | Error]:
        """What to send for each, or its reply. See `merged`."""
        return [
            self._with_body(each) if each.command.name.startswith("EVAL") else each.words
            for each in requests
        ]

    def _with_body(self, request: Request) -> Words | Error:
        """EVALSHA goes as EVAL, so that no shard needs to know the script."""
        name, words = request.command.name, request.words
        if "SHA" not in name:
            with suppress(Error):  # the shard gives that error
                loaded = load_script(words[1])
                self.scripts[loaded.sha] = loaded
            return words
        if (script := self.scripts.get(words[1].lower())) is None:
            return Error("NOSCRIPT No matching script. Please use EVAL.")
        return name.replace("SHA", "").encode(), script.body, *words[2:]

    def _info(self, ctx: Context, *names: bytes) -> Reply:
        shown = ("Server", "Clients", "Stats", "Replication", "Cluster")
        sections: Sections = {title: SECTIONS[title] for title in shown}
        return render(ctx, {**sections, "Proxy": self._proxy_fields}, names)

    def _proxy_fields(self, ctx: Context) -> Fields:
        router = self._router
        return {
            "proxy_placement": router.settings.placement,
            "proxy_transactions": router.settings.transactions,
            "proxy_timeout_ms": router.settings.timeout_ms,
            "proxy_shards": len(router.shards),
            **{
                f"shard{number}": f"name={shard.name},address={format_address(shard.spec.address)},"
                f"failures={shard.failures},ejected={int(shard in router.ejected)}"
                for number, shard in enumerate(router.shards.values())
            },
        }
