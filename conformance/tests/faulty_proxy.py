"""A proxy with one of the faults that real proxies and fakes have. It runs in threads."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

from redquake_reference.wire import encode_command
from redquake_reference.wire.inline import split_words

LOST = b"-ERR server connection close\r\n"


def _frame(file):
    line = file.readline()
    if not line:
        raise ConnectionError
    kind, count = line[:1], line[1:-2]
    if kind in b"$=" and int(count) >= 0:
        return line + file.read(int(count) + 2)
    if kind in b"*~>%":
        return line + b"".join(_frame(file) for _ in range(int(count) * (1 + (kind == b"%"))))
    return line


class _Handler(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        backend = socket.create_connection(("127.0.0.1", self.server.backend_port))
        self.server.backends.append(backend)
        with suppress(OSError), backend.makefile("rb") as replies:
            self._relay(backend, replies, self.server.faults)
        if "keeps-subscriptions" not in self.server.faults:
            backend.close()

    def _relay(self, backend, replies, faults):
        is_lost = False
        while line := self.rfile.readline():
            is_inline = line[:1] != b"*"
            if is_inline:
                words = split_words(line.strip())
            else:
                items = (_frame(self.rfile) for _ in range(int(line[1:])))
                words = [item.partition(b"\r\n")[2][:-2] for item in items]
            name = words[0].upper()
            if "no-inline" in faults and is_inline and words[1:]:
                self.wfile.write(b"-ERR invalid request\r\n")
                continue
            if "hangs" in faults and name == b"STRLEN":
                continue
            backend.sendall(encode_command(words))
            reply = _frame(replies)
            if "short-xinfo" in faults and name == b"XINFO" and words[1] == b"STREAM":
                reply = reply.replace(b"radix-tree-keys", b"other-tree-keys")
            if "checks-when-queued" in faults and reply == b"+QUEUED\r\n" and words[-1] == b"a":
                reply = b"-ERR value is not an integer or out of range\r\n"
            if is_lost and name != b"PING":
                reply, is_lost = LOST, False
            if name == b"GEOPOS" and b"*-1" in reply:
                is_lost = "loses-backend" in faults or "fails-and-loses-backend" in faults
                reply = LOST if "fails-and-loses-backend" in faults else reply
                if "closes-after" in faults:
                    return self.wfile.write(reply)
            self.wfile.write(reply)
            if "hangs-up-after-errors" in faults and reply[:1] == b"-":
                return None
        return None


@contextmanager
def faulty_proxy(backend_port, *faults):
    """Its URL."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Handler) as server:
        server.daemon_threads = True
        server.backend_port, server.faults, server.backends = backend_port, faults, []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"redis://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()
            for backend in server.backends:
                backend.close()
