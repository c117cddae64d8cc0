"""The server under test: where it is, how to talk to it, and what it can do."""
