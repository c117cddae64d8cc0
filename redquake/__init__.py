"""Conformance and chaos testing for everything that speaks the Redis protocol."""
