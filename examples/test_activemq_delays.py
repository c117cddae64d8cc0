"""ActiveMQ's scheduler under the delay checker, while faults kill and restart the broker."""

import socket
from contextlib import closing, suppress

import pytest

import redquake

LIBRARIES = "/usr/share/activemq/lib"
QUEUE = "/queue/due"


def activemq(options=""):
    """Its data goes in its working folder, which outlasts its crashes."""
    return redquake.server(
        f"java -Xmx128m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData "
        f"-cp {LIBRARIES}/*:{LIBRARIES}/optional/* "
        "org.apache.activemq.console.command.ShellCommand start "
        "broker:(stomp://{host}:{port})?schedulerSupport=true&useJmx=false" + options
    )


class Stomp:
    """One connection, in STOMP: a frame is a command, headers, a blank line, a body and a NUL."""

    def __init__(self, env):
        self.socket = socket.create_connection((env.host, env.port))
        self.close, self.unread = self.socket.close, b""
        self.write("CONNECT", {"accept-version": "1.1"})
        self.read("CONNECTED")

    def write(self, command, headers, body=""):
        lines = "".join(f"{name}:{value}\n" for name, value in headers.items())
        self.socket.sendall(f"{command}\n{lines}\n{body}\0".encode())

    def read(self, wanted, timeout_s=10):
        self.socket.settimeout(timeout_s)
        while True:
            while b"\0" not in self.unread:
                if not (more := self.socket.recv(4096)):
                    raise ConnectionError("the broker hung up")
                self.unread += more
            frame, _, self.unread = self.unread.partition(b"\0")
            head, _, body = frame.decode().lstrip().partition("\n\n")
            command, *headers = head.split("\n")
            if command == "ERROR":
                raise ConnectionError(" ".join(headers))
            if command == wanted:
                return dict(each.split(":", 1) for each in headers), body

    def confirmed(self, command, headers, body=""):
        with closing(self):
            self.write(command, {**headers, "receipt": 1}, body)
            self.read("RECEIPT")


class ScheduledMessages:
    """It subscribes only while it asks, or the broker would hand it messages that then wait."""

    def __init__(self, env):
        self.env = env

    def send(self, message, delay_s):
        headers = {"persistent": "true", "AMQ_SCHEDULED_DELAY": round(delay_s * 1000)}
        Stomp(self.env).confirmed("SEND", {"destination": QUEUE, **headers}, message)

    def receive(self):
        while not self.is_empty():
            self.taker = Stomp(self.env)
            one_at_a_time = {"ack": "client-individual", "activemq.prefetchSize": 1}
            self.taker.write("SUBSCRIBE", {"destination": QUEUE, "id": 1, **one_at_a_time})
            with suppress(TimeoutError):  # another client may have been quicker
                self.headers, message = self.taker.read("MESSAGE", timeout_s=1)
                return message
            self.taker.close()
        return None

    def ack(self, message):
        self.taker.confirmed("ACK", {"subscription": 1, "message-id": self.headers["message-id"]})

    def is_empty(self):
        with closing(Stomp(self.env)) as browser:
            browser.write("SUBSCRIBE", {"destination": QUEUE, "browser": "true", "id": 1})
            return browser.read("MESSAGE")[0].get("browser") == "end"


def delays(broker, **options):
    return redquake.delay_scenario(
        ScheduledMessages,
        delays_s=[0.5, 3],
        bound_s=5,
        system=broker,
        faults=["crash"],
        clients=1,
        **options,
    )


on_disk = delays(activemq())
in_memory = delays(activemq("&persistent=false"), breaks="lost")  # for `redquake chaos` to show


@pytest.mark.slow
def test_scheduled_messages_outlive_the_broker(need):
    need("activemq")
    redquake.verify(on_disk, seed=1, runs=2)
