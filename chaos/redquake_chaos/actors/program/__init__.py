"""Any program as a client.

An `actor` runs the `command` as a `process`, and exchanges the lines of the `protocol` with it.
"""
