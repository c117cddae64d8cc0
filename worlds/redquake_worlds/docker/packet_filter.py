"""Cuts links between containers, in the nftables chain `cuts` of each receiver's sidecar."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from redquake_worlds.docker.resources import Shell
from redquake_worlds.net.network import Cut


@dataclass
class PacketFilter:
    shell: Shell
    table: str
    hosts: Sequence[str]  # its container's own addresses
    dropped: frozenset[str] = frozenset()


def apply_cuts(filters: Mapping[str, PacketFilter], is_cut: Cut) -> None:
    """By node. It returns once all are in force, so that a story's next step meets them."""
    changing = []
    for node, own in filters.items():
        senders = (peer for sender, peer in filters.items() if is_cut(sender, node))
        if (hosts := frozenset(host for peer in senders for host in peer.hosts)) != own.dropped:
            own.dropped = hosts
            rules = (f"add rule {own.table} cuts ip saddr {host} drop" for host in hosts)
            own.shell.begin(f"nft '{'; '.join([f'flush chain {own.table} cuts', *rules])}'")
            changing.append(own)
    for own in changing:
        own.shell.finish()
