"""Data that outlives a process: a real disk, checksummed files on any disk, and the server's."""

from redquake_reference.storage.journal import DamageError, Journal
from redquake_reference.storage.real_disk import RealDisk

__all__ = ["DamageError", "Journal", "RealDisk"]
