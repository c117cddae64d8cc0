"""What lists and sorted sets do alike: pop from the first of several keys, or wait for one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from redquake_reference.engine import errors
from redquake_reference.engine.arguments import Options, integer, one_of, timeout_ms
from redquake_reference.engine.client import Wait
from redquake_reference.engine.context import Context
from redquake_reference.engine.values import Structure
from redquake_reference.wire import NULL_ARRAY, Error, Reply


@dataclass(frozen=True)
class MultiPop:
    name: bytes  # of the command that does not wait
    kind: type[Structure]
    ends: tuple[bytes, bytes]
    pop: Callable[[Context, bytes, bytes, int], Reply]  # given a key, an end and a count

    def now(self, ctx: Context, words: Sequence[bytes]) -> Reply:
        keys, end, count = _parse(words, self.ends)
        for key in keys:
            if popped := self.pop(ctx, key, end, count):
                return [key, popped]
        return NULL_ARRAY

    def within(self, ctx: Context, seconds: bytes, words: Sequence[bytes]) -> Reply | Wait:
        keys, end, count = _parse(words, self.ends)
        wait_ms = timeout_ms(seconds, ctx.now_ms)
        if (reply := self.now(ctx, words)) is not NULL_ARRAY:
            return reply
        after_key = (end, b"COUNT", b"%d" % count)
        return Wait(keys, self.kind, wait_ms, lambda key: (self.name, b"1", key, *after_key))


def _parse(words: Sequence[bytes], ends: Sequence[bytes]) -> tuple[Sequence[bytes], bytes, int]:
    """`numkeys key.. END [COUNT count]`, as the keys, the end and the count."""
    key_count = integer(words[0], low=1, error="ERR numkeys should be greater than 0")
    if key_count >= len(words) - 1:
        raise Error(errors.SYNTAX)
    end = one_of(words[key_count + 1], *ends)
    count = None
    options = Options(words[key_count + 2 :])
    for option in options:
        if option != b"COUNT" or count is not None:
            raise Error(errors.SYNTAX)
        count = integer(options.value(), low=1, error="ERR count should be greater than 0")
    return words[1 : key_count + 1], end, count or 1
