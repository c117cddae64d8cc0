"""The `sim` world: every host in one process, on virtual time, and the same on every run."""
