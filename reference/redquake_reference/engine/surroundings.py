"""What commands ask of the server around the engine. An engine with none has no disk or peers."""

from collections.abc import Sequence
from typing import Protocol

from redquake_reference.address import Address
from redquake_reference.engine.client import Client
from redquake_reference.wire import Reply

Fields = dict[str, object]  # a section of INFO


class Storage(Protocol):
    @property
    def saved_ms(self) -> int: ...

    def save(self) -> None:
        """Raises OSError."""

    def save_soon(self) -> None: ...

    def sync_before_replying(self) -> None: ...

    def reload(self) -> None:
        """Put the file's data in place of the engine's. Raises OSError or UsageError."""

    def keep_role(self) -> None:
        """Raises OSError."""

    def info(self) -> Fields: ...


class Replication(Protocol):
    def follow(self, primary: Address | None) -> None: ...

    def attach(self, client: Client, history_id: bytes, offset: int) -> Reply:
        """Make the client a replica that has come this far, and give what it lacks."""

    def acknowledge(self, client: Client, offset: int) -> None: ...

    def replicas_with(self, offset: int) -> int: ...

    def wait(self, client: Client, offset: int, wanted: int) -> None:
        """End the client's wait once `wanted` replicas have come this far."""

    def good_replicas(self) -> int: ...

    @property
    def is_linked(self) -> bool:
        """It is a replica, and has synced over its present link."""

    def data_age_s(self) -> float:
        """Since a replica heard from a primary, or lost its link; for ever if it had none."""

    def role(self) -> Sequence[Reply]: ...

    def info(self) -> Fields: ...

    def stats(self) -> Fields: ...
