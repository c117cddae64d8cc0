"""The user's Toxiproxy. Every proxy that we touch there has a name that we made."""

import ipaddress
import os
import re
import secrets
import socket
import threading
import time
import zlib
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlsplit

from requests import RequestException
from toxiproxy.api import APIConsumer
from toxiproxy.exceptions import InvalidToxic, NotFound, ProxyExists

from redquake_core.errors import UsageError
from redquake_core.text import printable
from redquake_worlds.external.address import Address as Target
from redquake_worlds.external.connection import PATIENT_SECONDS
from redquake_worlds.external.namespace import KeyNamespace, connected
from redquake_worlds.world import Address, WorldError

_USUAL_PORT = 8474
_OUR_NAME = re.compile(r"redquake-([0-9a-f]{8})-(\d{1,7})-(\d{10})-[0-9a-f]{8}")
_LONGEST_RUN_S = 6 * 3600


@dataclass(frozen=True)
class Toxiproxy:
    host: str
    port: int

    def request(self, method: str, path: str, **body: object) -> Any:
        """By the library's lowest layer: those above it share one address, and never time out."""
        api = type("Api", (APIConsumer,), {"host": _in_a_url(self.host), "port": self.port})
        options = {"timeout": PATIENT_SECONDS, "proxies": {"http": None}, "allow_redirects": False}
        try:
            response = getattr(api, method)(path, json=body or None, **options)
            if response.ok:
                return response.json() if response.content else None
            reason = response.text
        except NotFound:
            if method == "delete":
                return None
            reason = f"it has no {path}"
        except (ProxyExists, InvalidToxic) as error:
            reason = error.args[0].decode(errors="replace")
        except RequestException:
            reason = "it does not answer as one; start `toxiproxy-server`, and give its API's URL"
        raise WorldError(f"the Toxiproxy at {self.host}:{self.port}: {printable(reason[:200])}")

    def clear_leftovers(self) -> None:
        for name in self.request("get", "/proxies"):
            if (ours := _OUR_NAME.fullmatch(name)) and _is_abandoned(*ours.groups()):
                self.request("delete", f"/proxies/{name}")

    def check_it_reaches(self, namespace: KeyNamespace) -> None:
        """An address may mean another server there, whose keys we would never remove."""
        key = namespace.prefix + b"through-toxiproxy"
        namespace.note(key)
        namespace.call_all([(b"SET", key, key)])
        with closing(Proxies(self)) as proxies:
            _, endpoint = proxies.add(namespace.address)
            shown = f"{namespace.address.shown} through Toxiproxy's port {endpoint[1]}"
            with connected(replace(namespace.address.via(endpoint), shown=shown)) as connection:
                if connection.call(b"GET", key) != key:
                    raise UsageError(
                        f"Toxiproxy reaches another server at {namespace.address.shown}"
                    )


class Proxies:
    """One run's. Threads may add to them."""

    def __init__(self, toxiproxy: Toxiproxy) -> None:
        self.request = toxiproxy.request
        self._host = toxiproxy.host
        self._paths: list[str] = []
        self._lock = threading.Lock()
        self._is_closed = False

    def add(self, upstream: Target) -> tuple[str, Address]:
        """Its path in the API, and where it listens."""
        assert not isinstance(upstream.endpoint, str)
        host, port = upstream.endpoint
        name = f"redquake-{_machine()}-{os.getpid()}-{int(time.time())}-{secrets.token_hex(4)}"
        ends = {"listen": f"{_in_a_url(self._host)}:0", "upstream": f"{_in_a_url(host)}:{port}"}
        with self._lock:
            if self._is_closed:
                raise WorldError("the run is over")
            self._paths.append(path := f"/proxies/{name}")
            proxy = self.request("post", "/proxies", name=name, **ends)
        return path, (self._host, int(proxy["listen"].rpartition(":")[2]))

    def close(self) -> None:
        """Their toxics go with them."""
        with self._lock:
            self._is_closed = True
            for path in self._paths:
                self.request("delete", path)


def open_toxiproxy(url: str, target: Target) -> Toxiproxy:
    toxiproxy = None
    with suppress(ValueError):
        parts = urlsplit(url if "://" in url else f"http://{url}")
        more = parts.path.strip("/") or parts.query or "@" in parts.netloc
        if parts.scheme == "http" and parts.hostname and not more:
            toxiproxy = Toxiproxy(parts.hostname, parts.port or _USUAL_PORT)
    if toxiproxy is None:
        raise UsageError("--toxiproxy takes the address of its API, as in http://127.0.0.1:8474")
    if isinstance(target.endpoint, str):
        raise UsageError("Toxiproxy cannot stand before a unix socket; give a redis:// URL")
    if _is_loopback(target.endpoint[0]) and not _is_loopback(toxiproxy.host):
        raise UsageError(
            f"{target.endpoint[0]} is another machine to a Toxiproxy at {toxiproxy.host}; "
            "give --target an address that both can reach"
        )
    return toxiproxy


def _in_a_url(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _machine() -> str:
    return f"{zlib.crc32(socket.gethostname().encode()):08x}"


def _is_abandoned(machine: str, pid: str, made_s: str) -> bool:
    """Of another machine's run we can know only its age."""
    if machine == _machine():
        try:
            os.kill(int(pid), 0)
        except ProcessLookupError:
            return True
        except PermissionError:
            pass
    return time.time() - int(made_s) > _LONGEST_RUN_S
