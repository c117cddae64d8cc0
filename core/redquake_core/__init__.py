"""The records that every other part shares, the reducer, and the host protocol."""
