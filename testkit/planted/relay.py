"""A relay before a real server, which plants a bug by changing requests."""

import socket
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress

from redquake_reference.wire import INCOMPLETE, ProtocolError, ReplyParser, encode_command

Words = list[bytes]


@contextmanager
def relay(
    port: int, change: Callable[[Words], Words] = list, *, lingers_after: Collection[bytes] = ()
) -> Iterator[str]:
    """Gives its URL. A client that has sent one of `lingers_after` never seems to leave."""

    def requests(client: socket.socket, server: socket.socket) -> None:
        parser, lingers = ReplyParser(), False
        with suppress(OSError, ProtocolError):  # it takes no inline command
            while data := client.recv(1 << 16):
                parser.feed(data)
                while (words := parser.next()) is not INCOMPLETE:
                    assert isinstance(words, list)
                    lingers |= words[0] in lingers_after
                    server.sendall(encode_command(change(words)))
        if not lingers:
            with suppress(OSError):
                server.shutdown(socket.SHUT_RDWR)

    def replies(client: socket.socket, server: socket.socket) -> None:
        with client, server, suppress(OSError):
            while data := server.recv(1 << 16):
                client.sendall(data)
            client.shutdown(socket.SHUT_RDWR)

    def accept() -> None:
        with suppress(OSError):
            while True:
                ends = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                for end in ends:
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                for pump in (requests, replies):
                    threading.Thread(target=pump, args=ends, daemon=True).start()

    with ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        stack.callback(listener.shutdown, socket.SHUT_RDWR)
        threading.Thread(target=accept, daemon=True).start()
        yield f"redis://127.0.0.1:{listener.getsockname()[1]}"
