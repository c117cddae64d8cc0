"""The `local` world: real processes on loopback, without root."""
