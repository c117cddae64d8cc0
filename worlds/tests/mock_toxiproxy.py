"""As much of Toxiproxy's HTTP API as we use. Its proxies pass bytes, and its toxics do nothing."""

import json
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class MockToxiproxy(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.proxies = {}  # each name's listener
        self.requests = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def answer(self, method, path, body):
        self.requests.append((method, path, body))
        match method, path.split("/")[1:]:
            case "GET", ["proxies"]:
                return 200, {name: {"name": name} for name in self.proxies}
            case "POST", ["proxies"]:
                listener = self.proxies[body["name"]] = socket.create_server(("127.0.0.1", 0))
                _in_background(_relay, listener, int(body["upstream"].rpartition(":")[2]))
                return 201, {**body, "listen": f"127.0.0.1:{listener.getsockname()[1]}"}
            case "DELETE", ["proxies", name] if name in self.proxies:
                if listener := self.proxies.pop(name):
                    listener.shutdown(socket.SHUT_RDWR)
                    listener.close()
                return 204, None
            case _, ["proxies", name, *_] if name in self.proxies:
                return 200, body
        return 404, {"error": "proxy not found", "status": 404}


class _Handler(BaseHTTPRequestHandler):
    def serve(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, body = self.server.answer(self.command, self.path, json.loads(sent or "null"))
        self.send_response(status)
        self.end_headers()
        if body is not None:
            self.wfile.write(json.dumps(body).encode())

    do_GET = do_POST = do_DELETE = serve

    def log_message(self, *words):
        pass


def _in_background(work, *arguments):
    threading.Thread(target=work, args=arguments, daemon=True).start()


def _relay(listener, port):
    with (
        suppress(OSError),
        listener.accept()[0] as near,
        socket.create_connection(("127.0.0.1", port)) as far,
    ):
        _in_background(_copy, far, near)
        _copy(near, far)


def _copy(source, sink):
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)
