"""A user's Python code as a client.

In redquake's process, an `actor` asks the `template` for a fork, and sends it the `code`, `packed`.
In the fork, `client` serves its calls over a `link`, and `imports` runs the user's modules anew.
"""
