"""The engine behind a socket, real or simulated."""

from redquake_reference.server.server import Server

__all__ = ["Server"]
