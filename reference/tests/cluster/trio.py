"""A cluster on real sockets: primaries `a` (slots 0-8191) and `b`, and `r`, a replica of `a`."""

import re
from contextlib import contextmanager

from redquake_reference.wire.inline import split_words
from reference.tests.peers import Peer
from reference.tests.transcripts import show
from testkit.processes import free_ports, wait_until


def trio_ports():
    """Each node's port and bus port."""
    ports = iter(free_ports(6))
    return {name: (next(ports), next(ports)) for name in "abr"}


class Trio:
    def __init__(self, ports):
        self.ports = {name: port for name, (port, _) in ports.items()}
        self._peers = {}
        self.ids = {name: self.peer(name).ask(b"CLUSTER", b"MYID").decode() for name in ports}
        self.play("""
            a: CLUSTER ADDSLOTSRANGE 0 8191     -> +OK
            b: CLUSTER ADDSLOTSRANGE 8192 16383 -> +OK
            a: CLUSTER SET-CONFIG-EPOCH 1       -> +OK
            b: CLUSTER SET-CONFIG-EPOCH 2       -> +OK
        """)
        for caller, called in ("ab", "ra", "rb"):
            self.peer(caller).call("CLUSTER MEET 127.0.0.1 {} {}".format(*ports[called]))
        wait_until(lambda: self.say("r", "CLUSTER REPLICATE $a") == "+OK")
        wait_until(lambda: "master_link_status:up" in self.say("r", "INFO"))
        for name in ports:
            wait_until(lambda name=name: "state:ok" in self.say(name, "CLUSTER INFO"))
            wait_until(lambda name=name: "slave" in self.say(name, "CLUSTER NODES"))
        self._hang_up()

    @contextmanager
    def borrowed(self):
        """Afterwards it is empty, and no slot is on its way."""
        try:
            yield self
        finally:
            self._hang_up()
            for name in "ab":
                self.say(name, "FLUSHALL")
                for slot in re.findall(r"\[(\d+)-", self.say(name, "CLUSTER NODES")):
                    self.say(name, f"CLUSTER SETSLOT {slot} STABLE")
            self._hang_up()

    def peer(self, name):
        """`a2` is a second connection to `a`."""
        if name not in self._peers:
            self._peers[name] = Peer(self.ports[name[0]])
        return self._peers[name]

    def say(self, name, line):
        return self.peer(name).call(self._fill(line))

    def play(self, lines):
        """`a: COMMAND -> reply` sends and reads, `a: COMMAND` only sends, `a: -> reply` only reads.

        `$a` is the node's id, `@a` its address and `%a` its port. `...` stands for any text.
        """
        for line in filter(None, map(str.strip, self._fill(lines).splitlines())):
            said, _, expected = line.partition(" -> ")
            name, _, command = said.partition(":")
            if command.strip():
                self.peer(name).send(*split_words(command.encode()))
            if expected:
                pattern = ".*".join(map(re.escape, expected.split("...")))
                actual = show(self.peer(name).read())
                assert re.fullmatch(pattern, actual), f"{said} gave {actual}, not {expected}"
            else:
                wait_until(lambda name=name: "blocked_clients:1" in self.say(name[0], "INFO"))

    def _fill(self, text):
        def value(mark):
            port = self.ports[mark[2]]
            return {"$": self.ids[mark[2]], "@": f"127.0.0.1:{port}", "%": str(port)}[mark[1]]

        return re.sub(r"([$@%])([abr])\b", value, text)

    def _hang_up(self):
        while self._peers:
            self._peers.popitem()[1].socket.close()
