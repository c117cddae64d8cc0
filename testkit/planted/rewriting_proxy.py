"""A proxy that plants bugs in commands that the model lacks, or changes those that it has."""

import socket
import socketserver
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import cast

from redquake_reference.wire import INCOMPLETE, ReplyParser, encode_command

Words = list[bytes]

# Each takes a request, and gives the one that the server gets.
BUGS: dict[str, Callable[[Words], Words]] = {
    "VSETATTR:forgets": lambda words: [*words[:3], b""] if _is(words, b"VSETATTR", 4) else words,
    "VREM:keeps": lambda words: [b"VISMEMBER", *words[1:]] if _is(words, b"VREM", 3) else words,
    "VRANGE:ignores count": lambda words: words[:4] if _is(words, b"VRANGE", 5) else words,
    "VSIM:ignores WITHATTRIBS": lambda words: [word for word in words if word != b"WITHATTRIBS"],
    "STRLEN:exists": lambda words: [b"EXISTS", *words[1:]] if _is(words, b"STRLEN", 2) else words,
    "RPUSH:left": lambda words: [b"LPUSH", *words[1:]] if words[0].upper() == b"RPUSH" else words,
}


def _is(words: Words, name: bytes, length: int) -> bool:
    return words[0].upper() == name and len(words) == length


@contextmanager
def rewriting(port: int, bug: str | None = None, seen: list[Words] | None = None) -> Iterator[str]:
    """Gives its URL. `seen` is a list that gets every request. Inline commands pass as they are."""
    rewrite = BUGS[bug] if bug else lambda words: words

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with socket.create_connection(("127.0.0.1", port)) as server, suppress(OSError):
                for each in (server, self.request):
                    each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=_copy, args=(server, self.request), daemon=True).start()
                try:
                    self.forward(server)
                finally:
                    server.shutdown(socket.SHUT_RDWR)

        def forward(self, server: socket.socket) -> None:
            parser, pending, is_inline = ReplyParser(), False, False
            while data := self.request.recv(1 << 16):
                if is_inline := is_inline or not (pending or data.startswith(b"*")):
                    server.sendall(data)
                    continue
                parser.feed(data)
                pending = True
                while (request := parser.next()) is not INCOMPLETE:
                    words = cast(Words, request)
                    if seen is not None:
                        seen.append(words)
                    server.sendall(encode_command(rewrite(words)))
                    pending = not data.endswith(encode_command(words)[-len(data) :])

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"redis://127.0.0.1:{proxy.server_address[1]}"
        finally:
            proxy.shutdown()


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_RDWR)
