"""Ports that stay ours for a whole run."""

import socket
from contextlib import ExitStack

from redquake_worlds.world import Address


class HeldPorts(ExitStack):
    def hold(self, host: str) -> Address:
        """While we hold it without listening, Linux gives it only to one who asks for it by number.

        So nothing takes a node's port before the node starts, or while it is down.
        """
        holder = self.enter_context(socket.socket())
        holder.bind((host, 0))
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        return host, holder.getsockname()[1]
