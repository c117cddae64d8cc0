"""Releases of Redis and Valkey, and the notation that says which of them have a thing.

redis 7.4, valkey 9.0    Redis from 7.4 on, and Valkey from 9.0 on
7.2                      common history: Redis from 7.2 on, and every Valkey
redis 7.4 to 8.0.2       from 7.4 on, and before 8.0.2
"""

import re
from functools import cache
from typing import NamedTuple

Version = tuple[int, ...]

FORK = (7, 2, 4)  # the Redis that Valkey began as

_SPAN = re.compile(r"(?:(redis|valkey) )?([\d.]+)(?: to ([\d.]+))?")


class Release(NamedTuple):
    server: str  # "redis" or "valkey"
    version: Version

    @property
    def number(self) -> str:
        return ".".join(map(str, self.version))

    @property
    def series(self) -> "Release":
        """Without its patch number."""
        return Release(self.server, self.version[:2])

    @property
    def name(self) -> str:
        """As `--profile` and stories write it."""
        return f"{self.server}-{self.number}"

    def __str__(self) -> str:
        return f"{self.server.capitalize()} {self.number}"


class Span(NamedTuple):
    server: str | None  # None in common history
    first: Version
    end: Version | None

    def holds(self, release: Release) -> bool:
        if self.server not in (None, release.server):
            return False
        version = FORK if self.server is None and release.server == "valkey" else release.version
        return self.first <= version and (self.end is None or version < self.end)


def parse_version(text: str) -> Version:
    return tuple(int(part) for part in text.split("."))


@cache
def parse_spans(versions: str) -> tuple[Span, ...]:
    spans = []
    for part in filter(None, versions.split(", ")):
        match = _SPAN.fullmatch(part)
        if match is None or (match[1] is None and parse_version(match[2]) > FORK):
            raise ValueError(f"{part!r} is not like '7.2', 'valkey 9.0' or 'redis 7.4 to 8.0'")
        end = parse_version(match[3]) if match[3] else None
        spans.append(Span(match[1], parse_version(match[2]), end))
    return tuple(spans)


@cache
def is_among(release: Release, versions: str) -> bool:
    return any(span.holds(release) for span in parse_spans(versions))


def first_version(release: Release, versions: str) -> str:
    """As COMMAND DOCS writes it."""
    first = min(span.first for span in parse_spans(versions) if span.holds(release))
    return ".".join(map(str, (*first, 0, 0)[:3]))
