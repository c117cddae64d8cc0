"""Holds what a target lacks against what it had before, and what it says it has."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from redquake_conformance.generate.syntax import GROUP_OF
from redquake_conformance.oracle.compare import Mismatch
from redquake_conformance.oracle.difference import Difference
from redquake_conformance.setup.probing import Rejection
from redquake_conformance.target.target import Target
from redquake_conformance.triage.causes import Case, Cause
from redquake_conformance.triage.known import GONE, LISTED_IN_VAIN, KnownSupport
from redquake_worlds.external.connection import Breakage, Broken

# Nearly every program needs these, and even twemproxy has them.
_CORE = """
    GET SET INCR DECR INCRBY MGET DEL EXISTS EXPIRE TTL TYPE HSET HGET HDEL HGETALL
    LPUSH RPUSH LPOP RPOP LRANGE LLEN SADD SREM SMEMBERS SISMEMBER ZADD ZREM ZRANGE ZSCORE
""".split()  # noqa: SIM905
_CORE_OF_A_SERVER = ("MULTI", "EXEC", "WATCH")


class Support:
    def __init__(
        self, known: Sequence[KnownSupport], target: Target, groups: Collection[str]
    ) -> None:
        self._accepted = {name for entry in known for name in entry.unsupported}
        self._had = {name for entry in known for name in entry.probed} - self._accepted
        self._target = target
        self._groups = groups
        self.cases: list[Case] = []

    def judge(self, rejections: Mapping[str, Rejection]) -> None:
        self.cases = [
            _case_of(rejection, detail)
            for name, rejection in rejections.items()
            if self._is_asked_for(rejection.command) and (detail := self._fault(name, rejection))
        ]

    def _is_asked_for(self, name: str) -> bool:
        """`name` is a command's, perhaps with an option."""
        return GROUP_OF.get(name, GROUP_OF.get(name.rpartition(" ")[0])) in self._groups

    def _fault(self, name: str, rejection: Rejection) -> str | None:
        if name in self._had:
            return GONE
        # A proxy may pass on the table of the server behind it.
        is_listed = name in self._target.listed and not self._target.identity.hides_its_server
        is_new = name not in self._accepted
        return LISTED_IN_VAIN if is_listed and rejection.as_unknown and is_new else None

    @property
    def fixed(self) -> list[str]:
        names = sorted(self._accepted.intersection(supported_by(self._target)))
        return [f"{name}: is unsupported" for name in names if self._is_asked_for(name)]

    @property
    def doubt(self) -> str | None:
        """Why a search that found nothing is not a pass, for what it could not send."""
        target = self._target
        had = sorted(filter(self._is_asked_for, self._had))
        if denied := [name for name in had if name in target.denied]:
            return f"this user is now denied {', '.join(denied)}"
        if older := [name for name in had if name in GROUP_OF and not target.is_in_profile(name)]:
            series = target.profile.release.series
            return f"it had {', '.join(older)}, which {series} lacks; --profile has them tried"
        core = (*_CORE, *(() if target.identity.hides_its_server else _CORE_OF_A_SERVER))
        lacking = target.unsupported - self._accepted
        if names := [name for name in core if name in lacking and self._is_asked_for(name)]:
            return (
                f"it does not serve the core commands {', '.join(names)}; "
                "if that is meant, record it with --write-known and give --known"
            )
        return None


def supported_by(target: Target) -> Iterator[str]:
    for name, options in target.proven_options.items():
        yield name
        yield from (f"{name} {option}" for option in sorted(options))


def _case_of(rejection: Rejection, detail: str) -> Case:
    name, options, steps, expected, answer, _ = rejection
    mismatch = Mismatch("error", detail)
    actual = Broken(answer, answer.value) if isinstance(answer, Breakage) else answer
    found = Difference(mismatch, steps[-1].command, expected, actual, 0, steps=steps)
    return Case(Cause(name, options, mismatch), found, {name})
