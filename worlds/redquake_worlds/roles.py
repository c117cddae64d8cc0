"""Which node has each role just now. Any world that can tell who leads can use this."""

from redquake_core.steps import Fault, with_hosts_renamed
from redquake_worlds.systems import Office


class Roles:
    def __init__(self, office: Office | None) -> None:
        self.leader: str | None = None  # the last elected, though it may be down or cut off
        self._office = office
        self._term = -1
        self._holders: dict[str, str] = {}

    def notice(self, term: int, leader: str) -> bool:
        """A node says who leads, and since which term or epoch. True if that is news."""
        if term <= self._term or self._office is None:
            return False
        self._term, self.leader = term, leader
        self._holders = {role: name for name, role in self._office.roles_under(leader).items()}
        return True

    def resolve(self, fault: Fault) -> Fault:
        """The same fault, with nodes' names in place of roles."""
        return with_hosts_renamed(fault, self._holders)
