"""Asynchronous replication between bundled servers.

A replica says `REPLCONF`, then `PSYNC history-id offset`, and from then on `REPLCONF ACK offset`.
The primary answers with arrays, each named by its first item:

    continue ID      what follows goes on from the replica's offset, in the history called ID
    part BYTES       a piece of a snapshot: of the MessagePack of a list of records
    snapshot         the pieces are complete
    changes RECORD.. records of the log
    ack?             acknowledge now; it is also the primary's sign of life

A replica gets effects and not commands, so chance and clocks cannot make it differ. Offsets count
effects, not bytes. It hides a key that has expired by its own clock, but only the primary deletes.
"""

from redquake_reference.replication.replicator import Replicator

__all__ = ["Replicator"]
