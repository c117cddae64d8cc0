"""The conformance findings of all targets as one list, with what groups and filters them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from redquake_core.conformance import ConformanceFinding, ConformanceResult, Severity

SEVERITIES: dict[Severity, str] = {  # worst first
    "crash": "crash",
    "hang": "hang or hang-up",
    "state": "wrong state",
    "value": "wrong value",
    "error": "missing or wrong error",
    "type": "wrong reply type",
}
_ANY_COMMAND = "*"


@dataclass(frozen=True)
class Listed:
    finding: ConformanceFinding
    target: str  # the anchor of its result
    anchor: str
    is_known: bool
    command: str  # whose own finding it is; empty if many commands make this mistake
    group: str  # of that command
    groups: list[str]  # of all the commands that show it

    @property
    def kind(self) -> str:
        return SEVERITIES[self.finding.severity]

    @property
    def mistake(self) -> str:
        return self.finding.cause.partition(": ")[2] or self.finding.cause

    @property
    def call(self) -> str:
        """The line that sends its own command, which tells findings with one title apart."""
        lines = (line for line in reversed(self.finding.script) if self.command)
        return next((line for line in lines if line.upper().startswith(f"{self.command} ")), "")


def listed(target: str, result: ConformanceResult) -> Iterator[Listed]:
    group_of = {tally.name: tally.group for tally in result.commands}
    for number, finding in enumerate([*result.findings, *result.known], 1):
        command = _own_command(finding)
        yield Listed(
            finding=finding,
            target=target,
            anchor=f"{target}-{number}",
            is_known=number > len(result.findings),
            command=command,
            group=group_of.get(command, ""),
            groups=sorted({group_of[name] for name in finding.commands if name in group_of}),
        )


def _own_command(finding: ConformanceFinding) -> str:
    subject = finding.cause.partition(": ")[0]  # a command, and then its options
    if subject == _ANY_COMMAND:
        return ""
    names = (name for name in finding.commands if f"{subject} ".startswith(f"{name} "))
    return max(names, key=len, default=subject.partition(" ")[0])


def by_cause(results: Mapping[str, ConformanceResult]) -> dict[str, list[Listed]]:
    """Under headings, worst first. Mistakes of a single command come last in their kind."""
    everything = [each for target, result in results.items() for each in listed(target, result)]
    times = Counter((each.kind, each.mistake) for each in everything if not each.is_known)

    def is_alone(each: Listed) -> bool:
        return each.is_known or (bool(each.command) and times[each.kind, each.mistake] == 1)

    kinds_with_repeats = {each.kind for each in everything if not is_alone(each)}

    def heading(each: Listed) -> str:
        if each.finding.server_bug:
            return "Known bugs of the server, which redquake lists"
        if each.is_known:
            return "Known differences, found again and accepted"
        if each.kind not in kinds_with_repeats:
            return each.kind.capitalize()
        return f"{each.kind.capitalize()}: {'other causes' if is_alone(each) else each.mistake}"

    def rank(each: Listed) -> tuple[bool, int, bool]:
        return each.is_known, list(SEVERITIES).index(each.finding.severity), is_alone(each)

    headings = defaultdict(list)
    for each in sorted(everything, key=rank):
        headings[heading(each)].append(each)
    return dict(headings)
