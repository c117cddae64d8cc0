"""Every command that conformance sends, in the notation of `grammar`."""

from collections import defaultdict

from redquake_conformance.generate.grammar import Syntax
from redquake_conformance.generate.syntax import (
    connections,
    data,
    functions,
    modules,
    scripting,
    streams,
    users,
)

_AREAS = (data, streams, connections, scripting, functions, users, modules)
_LINES = "".join(area.LINES for area in _AREAS)

SYNTAXES = [Syntax(line.strip()) for line in _LINES.splitlines() if line.strip()]


def _keywords() -> dict[str, list[bytes]]:
    found: defaultdict[str, dict[bytes, None]] = defaultdict(dict)
    for syntax in SYNTAXES:
        found[syntax.name].update(
            (word.encode(), None) for word in syntax.options if not word.islower()
        )
    return {name: list(words) for name, words in found.items()}


KEYWORDS = _keywords()  # of each command, in the order of its syntax
# Those that a command's first and plainest form has, which are not worth naming in a finding.
PLAIN_KEYWORDS = {syntax.name: syntax.plain_options for syntax in reversed(SYNTAXES)}

GROUP_OF = {syntax.name: syntax.entry.group for syntax in SYNTAXES}
