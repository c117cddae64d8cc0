"""What a target has, by its own word or as probing showed, and a search did not compare."""

from collections.abc import Iterator, Sequence

from redquake_conformance.generate.command_set import GROUPS
from redquake_conformance.generate.syntax import GROUP_OF
from redquake_conformance.tally import Tally
from redquake_conformance.target.listing import Listed
from redquake_conformance.target.target import Target


def options_to_look_for(target: Target) -> dict[str, set[bytes]]:
    return {
        name: {option.encode() for option in (*listed.options, *_proven(target, name))}
        for name, listed in _offered(target).items()
    }


def untested_on(target: Target, tally: Tally, groups: Sequence[str]) -> list[str]:
    """A command that was never sent stands for its options."""
    return [" ".join(each) for each in _unsent(target, tally, groups)]


def unreached_on(target: Target, tally: Tally, groups: Sequence[str]) -> list[str]:
    """Those of the untested that a longer search would have sent."""
    return [
        " ".join((name, *option))
        for name, *option in _unsent(target, tally, groups)
        if name in target.proven_options and target.can_send(name)
        if set(option) <= _proven(target, name) - target.avoided_options.get(name, set())
    ]


def _unsent(target: Target, tally: Tally, groups: Sequence[str]) -> Iterator[tuple[str, ...]]:
    # An older table names CLIENT, and not its subcommands.
    sent = {part for name in tally.sent for part in (name, name.partition(" ")[0])}
    for name, listed in sorted(_offered(target).items()):
        group = GROUP_OF.get(name, listed.group)
        if (group if group in GROUPS else "server") not in groups:
            continue
        if name not in sent:
            yield (name,)
        else:
            yield from (
                (name, each.decode()) for each in sorted(tally.unsent_options.get(name, ()))
            )


def _offered(target: Target) -> dict[str, Listed]:
    proven = {name: Listed() for name in target.proven_options if name in GROUP_OF}
    return proven | target.listed


def _proven(target: Target, name: str) -> set[str]:
    """Those in lower case are no keywords, but names of optional arguments."""
    return {option for option in target.proven_options.get(name, ()) if not option.islower()}
