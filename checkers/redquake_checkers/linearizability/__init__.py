"""Linearizability: a search for any model, and direct methods where values are unique."""
