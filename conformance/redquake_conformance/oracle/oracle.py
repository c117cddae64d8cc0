"""What every oracle does: it takes exchanges, and gives differences."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

from redquake_conformance.execute.session import Exchange
from redquake_conformance.oracle.difference import Difference, NotJudged


class Oracle(Protocol):
    def judge(self, exchanges: Sequence[Exchange]) -> Iterator[Difference]:
        """All the exchanges of one session. Raises NotJudged where it cannot tell.

        Each difference has its `steps`. None follows one that `ends_run`.
        """


OracleFor = Callable[[bytes], Oracle]  # a new one for the session that has this prefix


def differences_in(
    exchanges: Sequence[Exchange], oracle: Oracle, prefix: bytes
) -> tuple[list[Difference], bool]:
    """What it finds, and whether it could judge to the end."""
    differences: list[Difference] = []
    try:
        for found in oracle.judge(exchanges):
            found.prefix = prefix
            differences.append(found)
    except NotJudged:
        return differences, False
    return differences, True
