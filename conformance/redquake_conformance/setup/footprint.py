"""The memory that a search, or a story, can take on a target."""

from collections.abc import Sequence

from redquake_conformance.generate.pools.scripts import SCRIPTS
from redquake_conformance.generate.syntax import SYNTAXES
from redquake_conformance.oracle.engine.meter import SEARCH_DATA_BYTES
from redquake_conformance.story.steps import Step, name_of
from redquake_conformance.target.safety import CALLING_SCRIPTS, called_command
from redquake_core.conformance import MAX_CLIENTS
from redquake_reference.engine import Flag
from redquake_worlds.external.footprint import CONNECTION_BYTES, GROWTH, SCRIPT_BYTES, Footprint

_OWN_CONNECTIONS = 4  # for reading back, deleting, asking, and watching memory
_SEARCH_COMMANDS = frozenset(syntax.name for syntax in SYNTAXES)
_READS = frozenset(each.name for each in SYNTAXES if Flag.READ in each.entry.flags)  # to read back


def search_footprint() -> Footprint:
    """Probing sends every command, whichever groups are searched."""
    scripts = sum(SCRIPT_BYTES + GROWTH * len(each) for each in (*SCRIPTS, *CALLING_SCRIPTS))
    connections = (MAX_CLIENTS + _OWN_CONNECTIONS) * CONNECTION_BYTES
    return Footprint(_SEARCH_COMMANDS, scripts + connections + SEARCH_DATA_BYTES)


def story_footprint(steps: Sequence[Step], data_bytes: int = 0) -> Footprint:
    commands = [called_command(step.command) or step.command for step in steps]
    names = frozenset(map(name_of, [*commands, *(step.command for step in steps)]))
    clients = len({step.client for step in steps}) + _OWN_CONNECTIONS
    return Footprint(names | _READS, clients * CONNECTION_BYTES + data_bytes)
