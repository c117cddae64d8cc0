"""How a proxy turns down a command whose keys are on different shards."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from redquake_reference.slots import hashed_part
from redquake_reference.wire import Error

_ABOUT_SHARDS = re.compile(r"cross|shard|slot|backend|partition|same (node|server)", re.IGNORECASE)
_PARTICULARS = re.compile(r"['\"\d]|redquake")


@dataclass(frozen=True)
class Sharding:
    """We do not know a proxy's placement, so any two keys may be apart unless a tag joins them."""

    refusal: Error | None = None  # one that it was seen to give
    honours_tags: bool = True

    def may_be_apart(self, keys: Collection[bytes]) -> bool:
        return len(set(map(hashed_part, keys) if self.honours_tags else keys)) > 1

    def is_refusal(self, reply: object) -> bool:
        if not isinstance(reply, Error):
            return False
        is_usual = self.refusal is not None and _opening(reply) == _opening(self.refusal)
        return is_usual or bool(_ABOUT_SHARDS.search(reply.message.partition("'")[0]))


def _opening(error: Error) -> str:
    return _PARTICULARS.split(error.message)[0]
