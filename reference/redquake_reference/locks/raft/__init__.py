"""Raft for a fixed set of nodes, with no socket, disk or clock of its own.

Section numbers are those of Ongaro and Ousterhout's "In Search of an Understandable Consensus
Algorithm". Pre-vote, check-quorum and read-index are from Ongaro's dissertation.
"""
