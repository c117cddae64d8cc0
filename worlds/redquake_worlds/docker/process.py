"""A node's container, from its start until it is killed."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from http import HTTPStatus

from docker.errors import APIError

from redquake_worlds.docker.engine import Engine, asked_to
from redquake_worlds.world import Disturbed


class ContainerProcess:
    """The engine is slow, so requests queue on a thread. For clients each takes effect at once."""

    group = None  # what it sends does not pass through our relays

    def __init__(self, engine: Engine, container: str, sidecar: str) -> None:
        self._engine = engine
        self._container = container
        self._sidecar = sidecar
        self._is_paused = self._is_killed = False
        self._requests: list[Future[None]] = []
        self._requesting = ThreadPoolExecutor(1, "redquake-requests")
        watching = ThreadPoolExecutor(1, "redquake-watch")
        self._ended = watching.submit(self._until_ended)
        watching.shutdown(wait=False)

    def pause(self) -> None:
        if not (self._is_paused or self._is_killed):
            self._is_paused = True
            self._request("pause", self._engine.pause)

    def resume(self) -> None:
        if self._is_paused and not self._is_killed:
            self._is_paused = False
            self._request("unpause", self._engine.unpause)

    def kill(self) -> None:
        if not self._is_killed:
            self._is_killed = True
            self._request("kill", self._engine.kill)

    def ending(self) -> str | None:
        """Raises `WorldError` if a request failed: its fault would have tested nothing."""
        while self._requests and self._requests[0].done():
            self._requests.pop(0).result()
        return self._ended.result() if self._ended.done() and not self._requests else None

    def close(self) -> None:
        self._requesting.shutdown(cancel_futures=True)

    def _request(self, verb: str, call: Callable[[str], None]) -> None:
        def send() -> None:
            with asked_to(f"{verb} {self._container}"):
                try:
                    call(self._container)
                except APIError as error:
                    if error.status_code != HTTPStatus.CONFLICT:  # it has died by itself
                        raise

        self._requests.append(self._requesting.submit(send))

    def _until_ended(self) -> str:
        with asked_to(f"watch {self._container}"):
            status = self._engine.wait(self._container)["StatusCode"]
            if not self._is_killed and not self._has_its_sidecar():
                raise Disturbed(f"something else stopped {self._sidecar}, and its node with it")
        return f"exit status {status}"

    def _has_its_sidecar(self) -> bool:
        """The engine may not know yet that it has ended, but it can list no process there."""
        with suppress(APIError):
            return bool(self._engine.top(self._sidecar)["Processes"])
        return False
