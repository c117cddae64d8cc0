"""Sentinels: they watch a primary and its replicas, and agree on a new primary when it is down."""

from redquake_reference.sentinel.sentinel import Sentinel
from redquake_reference.sentinel.settings import Service, Settings

__all__ = ["Sentinel", "Service", "Settings"]
