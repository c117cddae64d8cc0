"""Target URLs."""

import ssl
from dataclasses import dataclass, field, replace
from urllib.parse import parse_qsl, unquote, unquote_to_bytes, urlsplit

from redquake_core.errors import UsageError
from redquake_reference.engine.engine import DATABASES

DEFAULT_PORT = 6379
MASK = b"***"
_TLS_OPTIONS = {"ssl_ca_certs", "ssl_certfile", "ssl_keyfile", "ssl_cert_reqs"}
_OPTIONS = {"db", "username", "password", "maxmemory"}


@dataclass(frozen=True)
class Address:
    shown: str  # the URL with its password masked: the only form that may be printed
    endpoint: tuple[str, int] | str  # a host and a port, or the path of a socket
    database: int = 0
    user: bytes = b""
    password: bytes | None = field(default=None, repr=False)
    tls: ssl.SSLContext | None = None
    tls_name: str | None = None  # on the certificate, if not the endpoint's host
    has_no_memory_limit: bool = False  # on the user's word, for a server that does not tell

    def via(self, relay: tuple[str, int]) -> "Address":
        return replace(self, endpoint=relay, tls_name=self.endpoint[0])

    @classmethod
    def loopback(cls, port: int) -> "Address":
        return cls(f"redis://127.0.0.1:{port}", ("127.0.0.1", port))


def parse_address(url: str) -> Address:
    """No error quotes `url`: where it is malformed, we cannot tell which part is the password."""
    malformed = UsageError(
        "the target is not a well-formed redis, rediss or unix URL, such as redis://HOST:PORT "
        "(percent-encode any / ? or # in a password)"
    )
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        raise malformed from None
    # Latin-1 keeps a password's bytes as they are.
    options = dict(parse_qsl(parts.query, keep_blank_values=True, encoding="latin-1"))
    is_socket = parts.scheme == "unix" and parts.path and not parts.hostname
    is_tcp = parts.scheme in ("redis", "rediss") and parts.hostname
    if not (is_socket or is_tcp) or parts.fragment or "@" in parts.path:
        raise malformed
    known_options = _OPTIONS | (_TLS_OPTIONS if parts.scheme == "rediss" else set())
    if not options.keys() <= known_options:
        raise UsageError(f"the URL's options may only be {', '.join(sorted(known_options))}")
    database = options.get("db", "0" if is_socket else parts.path.removeprefix("/") or "0")
    if database not in map(str, range(DATABASES)):
        raise UsageError(f"the URL's database must be a number from 0 to {DATABASES - 1}")
    if options.get("maxmemory", "0") != "0":
        raise UsageError("the URL's maxmemory can only be 0, for a server that has no limit")

    user, password = unquote_to_bytes(parts.username or ""), None
    if parts.password is not None:
        password = unquote_to_bytes(parts.password)
    elif "password" in options:
        password = options["password"].encode("latin-1", "replace")
    elif user:  # as in redis-cli, a lone word before the @ is the password
        user, password = b"", user
    user = options.get("username", "").encode("latin-1", "replace") or user

    credentials = "" if password is None and not user else f"{user.decode('latin-1')}:***@"
    query = "&".join(f"{k}={v}" for k, v in options.items() if k not in ("username", "password"))
    place = f"{parts.netloc.rpartition('@')[2]}{parts.path}{'?' if query else ''}{query}"
    return Address(
        shown=f"{parts.scheme}://{credentials}{place}",
        endpoint=(parts.hostname, port or DEFAULT_PORT) if parts.hostname else unquote(parts.path),
        database=int(database),
        user=user,
        password=password,
        tls=_tls_context(options) if parts.scheme == "rediss" else None,
        has_no_memory_limit="maxmemory" in options,
    )


def _tls_context(options: dict[str, str]) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=options.get("ssl_ca_certs"))
        if "ssl_certfile" in options:
            context.load_cert_chain(options["ssl_certfile"], options.get("ssl_keyfile"))
    except OSError as error:
        raise UsageError(f"cannot load the URL's certificates: {error.strerror}") from None
    if options.get("ssl_cert_reqs", "").lower() == "none":
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context
