"""A raw client, for tests that care about each byte and each connection."""

import socket

from redquake_reference.wire import INCOMPLETE, ReplyParser, encode_command
from redquake_reference.wire.inline import split_words
from reference.tests.transcripts import show


class Peer:
    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=30)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._parser = ReplyParser()

    def send(self, *words):
        self.socket.sendall(encode_command(words))

    def read(self):
        while (reply := self._parser.next()) is INCOMPLETE:
            data = self.socket.recv(1 << 20)
            if not data:
                raise ConnectionResetError("the server hung up")
            self._parser.feed(data)
        return reply

    def ask(self, *words):
        self.send(*words)
        return self.read()

    def call(self, line):
        return show(self.ask(*split_words(line.encode())))

    def read_to_end(self):
        with self.socket.makefile("rb") as stream:
            return stream.read()
