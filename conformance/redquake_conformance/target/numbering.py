"""The numbers that one run gives to a cluster's primaries."""

from dataclasses import dataclass

from redquake_conformance.story.slot_steps import AtomicMove, Migrate, SlotStep
from redquake_conformance.story.steps import Words
from redquake_conformance.target.cluster import Cluster
from redquake_reference.address import Address as Endpoint
from redquake_reference.redirects import redirect_in
from redquake_reference.wire import Error, Reply
from redquake_worlds.external.address import Address


def numbered(node: int) -> Endpoint:
    """The address by which the model, and a finding, know a node."""
    return "node", node


@dataclass
class Numbering:
    """Node 0 has `home_slot` at first, and the others follow in the order of their slots."""

    cluster: Cluster
    home_slot: int

    def __post_init__(self) -> None:
        self.layout = self.cluster.layout
        primaries, home = self.layout.primaries, self.layout.owner(self.home_slot)
        first = primaries.index(home) if home else 0
        self.primaries = [*primaries[first:], *primaries[:first]]

    def address_of(self, node: int) -> Address:
        return self.cluster.address_of(self.primaries[node].endpoint)

    def as_sent(self, step: SlotStep) -> Words:
        """With the true id or address of the node that it names."""
        peer, address = self.primaries[step.peer], self.address_of(step.peer)
        if isinstance(step, AtomicMove):
            return step.dialect.start([b"%d" % step.slot] * 2, peer.id)
        if not isinstance(step, Migrate):
            return (*step.command[:4], *(peer.id for _ in step.command[4:]))
        host, port = peer.endpoint
        words = (b"MIGRATE", host.encode(), b"%d" % port, *step.command[3:])
        if address.password is None:
            return words
        login = (b"AUTH2", address.user) if address.user else (b"AUTH",)
        return (*words, *login, address.password)

    def as_numbered(self, reply: Reply) -> Reply:
        """A redirect, with its node's number in place of its address."""
        redirect = redirect_in(reply) if isinstance(reply, Error) else None
        if redirect is None:
            return reply
        host, port = redirect.endpoint
        named = self.cluster.ids.get(redirect.endpoint)
        for node, (its_id, (its_host, its_port)) in enumerate(self.primaries):
            if (named and named == its_id) or (its_port == port and host in (its_host, "")):
                return redirect._replace(endpoint=numbered(node)).as_error()
        return reply
