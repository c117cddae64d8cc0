from redquake_reference.locks.config import NodeConfig
from redquake_reference.locks.node import LockNode
from redquake_reference.locks.raft.records import Tuning
from redquake_worlds.sim.programs import Boot, Running
from redquake_worlds.world import NodeState

# So small that a story's few entries need several messages, and its snapshots several pieces.
_TUNING = Tuning(entries_per_message=4, snapshot_chunk_bytes=256)


async def start(boot: Boot) -> Running:
    name, members = boot.node.name, boot.system.running(boot.node.program)
    config = NodeConfig(
        node=members.index(name),
        addresses=tuple(boot.addresses[member] for member in members),
        secret=b"sim",
        snapshot_entries=int(boot.node.settings["snapshot-entries"]),
        tuning=_TUNING,
    )
    node = LockNode(boot.host, config, boot.host.disk)
    await node.listen(*boot.address)
    raft = node.service.replica.raft

    def state() -> NodeState:
        label = raft.role.value, raft.has_voted, raft.leader is not None
        return label, raft.term, raft.log.last_index

    return Running(
        leader=lambda: (term, name) if (term := node.leading_term) else None, state=state
    )
