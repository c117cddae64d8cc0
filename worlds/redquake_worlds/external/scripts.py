"""A script could name any key, so each gets a guard that holds it to those in KEYS.

It is a guard against mistakes, and no sandbox. It has no prefix in it, so every run leaves the
same few scripts in the target's cache.
"""

import hashlib
import re
from functools import lru_cache

from redquake_reference.engine.table import COMMANDS, KeyRange

STRAYED = "which is not among its KEYS, or is beyond a key prefix"

_NO_SCRIPT = b"0" * 40
_DIGEST = re.compile(rb"(?<=\$40\r\n)[0-9a-f]{40}")
_WORD = re.compile(rb"[A-Za-z][\w.]*")
_SHEBANG = re.compile(rb"(#![^\n]*\n)?")

_KEYLESS = (b"TIME", b"PING", b"ECHO")
_OTHER_PLACES = {b"PUBLISH": KeyRange(1, 1)} | dict.fromkeys(_KEYLESS, KeyRange(1, 0))
# In a script we cannot see who wrote the key of CL.THROTTLE, and the wrong one aborts redis-cell.
_NOT_CALLED = (b"COPY", b"MOVE", b"SORT", b"SORT_RO", b"CL.THROTTLE")

# It is put on one line, so that a script's errors keep their line numbers.
_GUARD = b"""
local redis = (function(real, places)
  local declared = {}
  for _, key in ipairs(KEYS) do declared[key] = true end
  local function guarded(call)
    return function(...)
      local words = {...}
      local name = string.upper(tostring(words[1]))
      local place = places[name]
      if not place then error("a script called " .. name .. ", %(strayed)b", 0) end
      local last = place[2] < 0 and #words + place[2] or math.min(place[2], #words - 1)
      for at = place[1], last, place[3] do
        local key = words[at + 1]
        if not declared[key] then
          error("a script named " .. tostring(key) .. ", %(strayed)b", 0)
        end
      end
      return call(...)
    end
  end
  return setmetatable({call = guarded(real.call), pcall = guarded(real.pcall)}, {__index = real})
end)(redis, {%(places)b});
local server = redis;
"""


class Scripts:
    """Clients know a script by the digest of their own text, and the target by that of ours."""

    def __init__(self) -> None:
        self._ours: dict[bytes, bytes] = {}
        self._theirs: dict[bytes, bytes] = {}

    def outward(self, name: str, words: list[bytes]) -> list[bytes]:
        match name, words:
            case "EVAL" | "EVAL_RO", [first, script, *rest]:
                return [first, self._learn(script), *rest]
            case "SCRIPT LOAD", [first, second, script]:
                return [first, second, self._learn(script)]
            case "EVALSHA" | "EVALSHA_RO", [first, digest, *rest]:
                return [first, self._guarded_digest(digest), *rest]
            case "SCRIPT EXISTS", [first, second, *digests]:
                return [first, second, *map(self._guarded_digest, digests)]
        return words

    def inward(self, replies: bytes) -> bytes:
        return _DIGEST.sub(lambda found: self._theirs.get(found[0], found[0]), replies)

    def _learn(self, script: bytes) -> bytes:
        guarded = _with_guard(script)
        theirs, ours = _digest(script), _digest(guarded)
        self._ours[theirs], self._theirs[ours] = ours, theirs
        return guarded

    def _guarded_digest(self, digest: bytes) -> bytes:
        """The target may have the same script from its own users, with no guard."""
        return self._ours.get(digest.lower(), _NO_SCRIPT)


@lru_cache(maxsize=256)
def _with_guard(script: bytes) -> bytes:
    """It may call only commands that its text names, and whose keys stand in fixed places."""
    places = (
        b'["%b"]={%d,%d,%d}' % (name, keys.first, keys.last, keys.step)
        for name in sorted(set(_WORD.findall(script.upper())))
        if (keys := _key_places(name))
    )
    guard = _GUARD % {b"places": b",".join(places), b"strayed": STRAYED.encode()}
    return _SHEBANG.sub(lambda line: line[0] + b" ".join(guard.split()) + b" ", script, count=1)


def _key_places(name: bytes) -> KeyRange | None:
    if name in _OTHER_PLACES:
        return _OTHER_PLACES[name]
    entry = COMMANDS.get(name)
    if entry is None or name in _NOT_CALLED or not isinstance(entry.key_positions, KeyRange):
        return None
    keys = entry.key_positions
    return keys if keys.last else None


def _digest(script: bytes) -> bytes:
    return hashlib.sha1(script, usedforsecurity=False).hexdigest().encode()
