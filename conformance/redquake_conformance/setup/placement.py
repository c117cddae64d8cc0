"""What a round may ask of a target, which for a proxy is less than for one server."""

from contextlib import closing
from dataclasses import dataclass, replace

from redquake_conformance.execute.bursts import Sender, client_by_client
from redquake_conformance.execute.session import Session
from redquake_conformance.story.rounds import Round, operation_of
from redquake_conformance.story.steps import Step, Words, keys_of, name_of
from redquake_conformance.target.safety import WHOLE_SERVER
from redquake_conformance.target.target import Target
from redquake_worlds.external.naming import new_prefix

_BARRIER_S = 3.0  # where clients share a connection, the push comes only after both timeouts
# A proxy may send these on key by key, even to one shard.
_SPLIT_BY_PROXIES = frozenset(
    {"MGET", "MSET", "MSETNX", "MSETEX", "DEL", "UNLINK", "EXISTS", "TOUCH"}
)
_NAMES = (
    b"north",
    b"south",
    b"east",
    b"west",
    b"centre",
    b"up",
    b"down",
    b"left",
    b"right",
    b"far",
)


@dataclass(frozen=True)
class Placement:
    tagged: bool = False  # a round's keys share a hash tag
    is_one_server: bool = True
    may_split: bool = False
    keeps_keys_together: bool = True
    has_barrier: bool = False

    def promises(self, round_: Round) -> bool:
        has_few_keys = self.keeps_keys_together or len(round_.keys) <= 1
        racing = (step.command for operation in round_.burst for step in operation)
        return has_few_keys and all(map(self.is_atomic, racing))

    def is_atomic(self, command: Words) -> bool:
        if self.is_one_server:
            return True
        name = name_of(command)
        has_patterns = name.startswith("SORT") and any(b"*" in word for word in command)
        if name in (*WHOLE_SERVER, "MOVE") or has_patterns or (name == "COPY" and b"DB" in command):
            return False
        return not (self.may_split and name in _SPLIT_BY_PROXIES and len(keys_of(command)) > 1)


def placement_of(target: Target) -> Placement:
    placement = _of_keys(target)
    return replace(placement, has_barrier=_has_barrier(target, tagged=placement.tagged))


def _has_barrier(target: Target, *, tagged: bool) -> bool:
    """One push must wake two clients, and each must then get the reply to its next command."""
    if not all(map(target.can_send, ("BLPOP", "RPUSH", "EXISTS"))):
        return False
    reads = tuple(operation_of(client, (b"EXISTS", b"k1")) for client in (1, 2))
    with closing(Sender(target, tagged=tagged)) as sender:
        history = sender.run(Round((), reads), client_by_client(reads), _BARRIER_S, at_barrier=True)
    has_woken = [type(reply) for call in history.barrier for reply in call.replies] == [
        list,
        list,
        int,
    ]
    return has_woken and [call.replies for call in history.burst] == [[0], [0]]


def _of_keys(target: Target) -> Placement:
    if target.cluster is not None:
        return Placement(tagged=True, is_one_server=False)
    may_be_proxy = target.is_sharded or target.identity.hides_its_server
    if not may_be_proxy and _are_together(target, tagged=False):
        return Placement()
    together = _are_together(target, tagged=True)
    return Placement(True, is_one_server=False, may_split=True, keeps_keys_together=together)


def _are_together(target: Target, *, tagged: bool) -> bool:
    """Some proxies send a command to its first key's shard, and say nothing."""
    keys = [b"k1:" + name for name in _NAMES]
    if target.can_send("SADD") and target.can_send("SUNION"):
        commands = [*((b"SADD", key, key[3:]) for key in keys), (b"SUNION", *keys)]
    elif target.can_send("SET") and target.can_send("RENAME") and target.can_send("MGET"):
        renames = ((b"RENAME", key, key + b"2") for key in keys)
        renamed = (b"MGET", *(key + b"2" for key in keys))
        commands = [*((b"SET", key, key[3:]) for key in keys), *renames, renamed]
    else:
        return False
    with closing(Session(target, prefix=new_prefix(as_tag=tagged))) as session:
        reply = session.run([Step(0, command) for command in commands])[-1].reply
    return isinstance(reply, list) and all(name in reply for name in _NAMES)
