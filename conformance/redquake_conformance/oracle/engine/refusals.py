"""A proxy may refuse a command whose keys could be on different shards. It then does nothing."""

from collections.abc import Sequence
from dataclasses import dataclass

from redquake_conformance.oracle.engine.judge import Judge
from redquake_conformance.oracle.engine.model import Model, Prediction
from redquake_conformance.story.prefixing import under_prefix
from redquake_conformance.story.steps import Step, Words, keys_of, name_of
from redquake_conformance.tally import Tally
from redquake_conformance.target.target import Target
from redquake_reference.wire import Error

# These name no key, and yet no one shard could run them as part of a transaction.
_ON_EVERY_SHARD = ("SCRIPT", "FUNCTION", "KEYS", "RANDOMKEY", "DBSIZE", "FLUSHALL", "FLUSHDB")


@dataclass
class Refusals:
    target: Target
    model: Model
    judge: Judge
    tally: Tally
    prefix: bytes

    def allows(self, client: int, command: Words, reply: object) -> bool:
        """A cluster's CROSSSLOT is no matter of choice: the model predicts it."""
        if isinstance(reply, Error) and reply.code == "NOPERM":  # the model must log it too
            return False
        sharding, transaction = self.target.sharding, self.model.client(client).transaction
        if transaction is not None and name_of(command).partition(" ")[0] in _ON_EVERY_SHARD:
            return sharding.refusal is not None and isinstance(reply, Error)
        if self.model.client(client).is_limited and name_of(command).startswith(("EVAL", "FCALL")):
            # Its shards do not know its users, so they could not hold a script to the rules.
            is_proxy = self.target.cluster is None and sharding.refusal is not None
            parts = reply if isinstance(reply, list) else [reply]  # EXEC's hold the script's
            if is_proxy and any(isinstance(each, Error) and each.code == "ERR" for each in parts):
                return True
        if self.target.cluster is not None or not sharding.is_refusal(reply):
            return False
        # The keys of a command that was refused may still count for the rest of its transaction.
        is_spoilt = transaction is not None and transaction.refused
        return is_spoilt or sharding.may_be_apart(self.keys_in_play(client, command))

    def follow(self, step: Step, reply: object) -> Prediction | None:
        """Refuse the step in the model too, if the target has, and was free to."""
        if not (isinstance(reply, Error) and self.allows(step.client, step.command, reply)):
            return None
        self.tally.refused_across_shards += 1
        return self.model.refuse(step.client, step.command, reply)

    def keys_in_play(self, client: int, command: Words) -> list[bytes]:
        """A transaction is one with all that it has queued and watched."""
        state = self.model.client(client)
        in_transaction = state.transaction is not None or name_of(command) == "WATCH"
        watched = [key for _, key in state.watched] if in_transaction else []
        commands = (*self.judge.queued.get(client, ()), command)
        sent = (under_prefix(each, self.prefix) for each in commands)
        return [*watched, *(key for each in sent for key in _reached_by(each))]


def _reached_by(command: Words) -> Sequence[bytes]:
    """SORT's patterns stand for keys too, which only a tag before the * can place."""
    patterns = [word for word in command if b"*" in word] if name_of(command)[:4] == "SORT" else []
    return [*keys_of(command), *(pattern.partition(b"*")[0] + b"*" for pattern in patterns)]
