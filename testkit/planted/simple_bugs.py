"""The bundled server with a bug that one odd argument shows: `simple_bugs.py BUG --port N`."""

import os
import sys
from collections.abc import Callable, Sequence
from typing import Any
from unittest.mock import patch

from redquake.cli import app
from redquake_reference.engine import Client, Engine
from redquake_reference.wire import Several

# Gets the command and its client. It gives the command to run in its place, or None for no reply.
Bug = Callable[[list[bytes], Client], list[bytes] | None]


def _dies_on_a_queued_empty_value(words: list[bytes], client: Client) -> list[bytes]:
    if words[0] == b"SET" and words[2:3] == [b""] and client.transaction is not None:
        os._exit(1)
    return words


def _pads_for_an_empty_range(words: list[bytes], client: Client) -> list[bytes]:
    is_hit = words[0] == b"SETRANGE" and words[3:] == [b""] and words[2] != b"0"
    return [b"APPEND", words[1], b""] if is_hit else words


BUGS: dict[str, Bug] = {
    "queued-empty-value": _dies_on_a_queued_empty_value,
    "bare-scan": lambda words, client: None if words == [b"SCAN"] else words,
    "empty-range": _pads_for_an_empty_range,
    "empty-key": lambda words, client: (
        [b"SREM", *words[1:]] if words[:2] == [b"SADD", b""] else words
    ),
    "empty-element": lambda words, client: (
        words[:2] if words[0] == b"PFADD" and words[2:] == [b""] else words
    ),
}


def main() -> None:
    bug, right = BUGS[sys.argv[1]], Engine.execute

    def execute(engine: Engine, client: Client, words: Sequence[bytes], *rest: Any) -> Any:
        changed = bug([words[0].upper(), *words[1:]], client)
        return Several() if changed is None else right(engine, client, changed, *rest)

    with patch.object(Engine, "execute", execute):
        app(["serve", *sys.argv[2:]])


if __name__ == "__main__":
    main()
