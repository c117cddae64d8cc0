"""Any program as a client.

An `actor` runs the `command` as a `process`, and in a `session` exchanges the `protocol`'s lines.
"""
