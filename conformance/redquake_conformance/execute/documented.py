"""Sends commands that the model may lack, one at a time, on fresh keys and a fresh connection."""

import time
from collections.abc import Sequence
from contextlib import closing

from redquake_conformance.execute.session import Session
from redquake_conformance.replies import without_prefix
from redquake_conformance.story.prefixing import OUR_NAME, under_prefix
from redquake_conformance.story.steps import Step, Words
from redquake_conformance.target.spec_safety import likely_bytes
from redquake_conformance.target.target import Target
from redquake_reference.wire import Error, Reply
from redquake_worlds.external.connection import Breakage, Broken, Unreachable
from redquake_worlds.external.footprint import CONNECTION_BYTES, HISTOGRAM_BYTES

Replies = list[Reply | Broken]


def replies_of(server: Target, commands: Sequence[Words], pause_s: float = 0.0) -> Replies:
    """`spec_refusal` must have passed them. A broken connection ends the list."""
    replies: Replies = []
    histograms_bytes = HISTOGRAM_BYTES * len({command[0] for command in commands})
    server.memory.spend(sum(map(likely_bytes, commands)) + histograms_bytes + CONNECTION_BYTES)
    with closing(Session(server)) as session:
        for command in commands:
            session.prepare_for(command)
            session.prepare_for((b"DEL", *filter(OUR_NAME.match, command[1:])))
        try:
            for command in commands:
                reply = session.call(Step(0, command), _prefixed(command, session.prefix))
                server.memory.raise_if_oom(reply)
                replies.append(without_prefix(reply, session.prefix))
                if server.hangs_up_after_errors and isinstance(reply, Error):
                    session.clients.close_all()
                if pause_s:
                    time.sleep(pause_s)
        except Unreachable as error:
            replies.append(Broken(Breakage.CLOSED, f"no connection: {error}"))
        except Broken as broken:
            replies.append(broken)
    return replies


def _prefixed(command: Words, prefix: bytes) -> Words:
    name, *words = under_prefix(command, prefix)
    return (name, *(prefix + word if OUR_NAME.match(word) else word for word in words))
