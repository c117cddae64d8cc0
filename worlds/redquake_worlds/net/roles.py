"""Which node has each role just now. It serves any world that sees elections."""

from collections.abc import Sequence

from redquake_core.steps import Fault, with_hosts_renamed
from redquake_worlds.systems import ElectedRole


class Roles:
    def __init__(self, elected_roles: Sequence[ElectedRole]) -> None:
        self._elected_roles = elected_roles
        self._elected_role_of = {
            node: elected_role for elected_role in elected_roles for node in elected_role.candidates
        }
        self._terms: dict[str, int] = {}  # by the holder's role
        self._holders: dict[str, str] = {}

    @property
    def leaders(self) -> tuple[str, ...]:
        """The last elected to each role, though they may be down or cut off."""
        roles = (elected_role.roles[0] for elected_role in self._elected_roles)
        return tuple(self._holders[role] for role in roles if role in self._holders)

    @property
    def all_filled(self) -> bool:
        return len(self._terms) == len(self._elected_roles)

    def notice(self, term: int, leader: str) -> bool:
        """A node says who the leader is, and since which term or epoch. True if that is news."""
        elected_role = self._elected_role_of.get(leader)
        if elected_role is None or term <= self._terms.get(role := elected_role.roles[0], -1):
            return False
        self._terms[role] = term
        if elected_role.shard is not None and self._holders.get(role) == leader:
            return False  # a primary's epoch also rises when it takes a slot
        self._holders |= {role: name for name, role in elected_role.roles_under(leader).items()}
        return True

    def resolve(self, fault: Fault) -> Fault:
        """The same fault, with nodes' names in place of roles."""
        return with_hosts_renamed(fault, self._holders)
