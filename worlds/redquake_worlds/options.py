"""Which world to run in, as the command line and the pytest plugin say it."""

import os
from dataclasses import asdict, dataclass, field

from redquake_core.errors import UsageError
from redquake_core.text import hide_passwords

_WORLD_OF_OPTION = {"server": "local", "proxy": "local", "image": "docker"}

PASSWORD_VARIABLE = "REDISCLI_AUTH"


@dataclass(frozen=True)
class WorldOptions:
    """Each field is the option of the same name. `registry.open_world` makes the world."""

    on: str = "sim"
    server: str | None = None
    proxy: str | None = None
    image: str | None = None
    target: str | None = field(default=None, repr=False)  # it may hold a password
    toxiproxy: str | None = None
    compose: str | None = None  # several files are joined as in COMPOSE_FILE
    entry: str | None = None
    without: str | None = None  # several services are joined by commas

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if value == "":
                raise UsageError(f"--{name} is empty")

    @property
    def is_a_target(self) -> bool:
        return self.on == "sim" and (self.target is not None or self.toxiproxy is not None)

    @property
    def is_a_stack(self) -> bool:
        return bool(self.compose or self.entry or self.without)

    @property
    def given(self) -> dict[str, str]:
        defaults = asdict(WorldOptions())
        return {name: value for name, value in asdict(self).items() if value != defaults[name]}

    @property
    def words(self) -> list[str]:
        """For a command that runs there again. They hold no password."""
        pairs = ((f"--{name}", hide_passwords(value)) for name, value in self.given.items())
        return [word for pair in pairs for word in pair]

    def refuse_all_but(self, *names: str) -> None:
        """An option that did nothing would have the user believe in a test that never ran."""
        for name in self.given:
            if name in ("on", *names):
                continue
            if self.is_a_stack:
                raise UsageError(f"--{name} does not apply to a --compose stack")
            if self.is_a_target:
                raise UsageError(f"--{name} does not apply to a --target, which already runs")
            hint = f"; add --on {_WORLD_OF_OPTION[name]}" if self.on == "sim" else ""
            raise UsageError(f"--{name} does not apply to --on {self.on}{hint}")


def environment_without_password() -> dict[str, str]:
    """For the processes that we start."""
    return {name: value for name, value in os.environ.items() if name != PASSWORD_VARIABLE}
