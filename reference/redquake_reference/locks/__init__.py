"""The lock service: leased locks with fencing tokens, replicated by Raft, over RESP.

A request passes through `connection`, `commands`, `service` and `consensus` into the log that
`replica` keeps with `raft`, and takes effect in `table`. `client` is the Python client.
"""
