"""A case as the user sees it: a title, lines for redis-cli, and a story file."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from redquake_conformance.execute.scans import SCANS
from redquake_conformance.oracle.difference import Difference
from redquake_conformance.oracle.engine.judge import MISSED_BY_WATCH
from redquake_conformance.replies import as_sent, describe, in_order
from redquake_conformance.story.notices import LAST_ID
from redquake_conformance.story.prefixing import under_prefix
from redquake_conformance.story.slot_steps import slot_step
from redquake_conformance.story.steps import (
    EMPTY_KEY,
    LAST_DUMP,
    RECOVERIES,
    REPLICA,
    RESTART,
    Step,
    Words,
    name_of,
    to_records,
)
from redquake_conformance.story.tags import first_tag
from redquake_conformance.target.safety import refusal
from redquake_conformance.target.target import Target
from redquake_conformance.triage.causes import ANY_COMMAND, Case
from redquake_conformance.triage.race_blame import script_of_race
from redquake_core.conformance import ConformanceFinding, ConformanceStory
from redquake_core.story import encode_story
from redquake_core.verdict import attach
from redquake_reference.wire import Fields, Map, Unordered
from redquake_reference.wire.inline import join_words
from redquake_worlds.external.connection import Broken

_NAMED_IN_A_TITLE = 3


def finding_of(
    case: Case, target: Target, seed: int, files: dict[str, bytes]
) -> ConformanceFinding:
    found, title = case.difference, title_of(case)
    steps = [*found.steps, *found.read]
    release = target.profile.release
    story = ConformanceStory(
        title=title,
        seed=seed,
        profile=release.name,
        oracle=target.oracle_name,
        steps=to_records(steps),
        check=found.check,
        settings=found.settings,
    )
    expected, actual = _both_sides(found)
    shared = replace(target, disposable=False)
    bystander = not found.read and found.client != steps[-1].client
    where = f" on connection {found.client}" if bystander else ""
    return ConformanceFinding(
        title=title,
        cause=str(case.cause),
        severity=case.cause.mismatch.severity,
        commands=sorted(case.commands),
        steps=story.steps,
        script=[
            *(script_of_race(steps, found.race) if found.race else script_of(steps)),
            *(f"# {line}" for line in found.remarks),
        ],
        expected=expected + where,
        expected_from=target.oracle_name or str(release.series),
        profile=story.profile,
        check=found.check,
        settings=found.settings,
        server_bug=case.server_bug,
        actual=found.race.outcome if found.race else actual,
        race=found.race,
        story=attach(files, "stories", f"{title}.json", encode_story(story)),
        shrunk=case.shrunk,
        output=list(found.output),
        sent=[] if target.cluster or found.check else _as_sent(steps, found.prefix),
        own_keys_only=not any(refusal(step.command, shared) for step in steps),
        answer=case.answer,
        keys=sorted(case.traits.keys),
        wrong=sorted(case.traits.wrong),
    )


def _as_sent(steps: Sequence[Step], prefix: bytes) -> list[list[str]]:
    """Nothing, unless each step is one plain command to the target's URL."""
    if any(step.client == REPLICA or _needs_help(step.command) for step in steps):
        return []
    sent = (under_prefix(step.command, prefix) for step in steps)
    return [[word.decode("latin-1") for word in command] for command in sent]


def _needs_help(command: Words) -> bool:
    return (
        command in RECOVERIES
        or LAST_DUMP in command
        or LAST_ID in command
        or name_of(command) in SCANS
    )


def title_of(case: Case) -> str:
    command, options, mismatch = case.cause
    if not case.shrunk:
        return f"The server went down, at or before {command}"
    subject = f"{command} with {' '.join(options)}" if options else command
    if command == ANY_COMMAND:
        command = subject = case.difference.command
    if others := sorted(case.commands - {command}):
        subject = f"{subject} (like {_some_of(others)})"
    if mismatch == MISSED_BY_WATCH:
        return f"WATCH misses {subject}"
    return f"{subject} {mismatch.detail}"


def _some_of(names: list[str]) -> str:
    rest = len(names) - _NAMED_IN_A_TITLE
    return ", ".join(names[:_NAMED_IN_A_TITLE]) + (f" and {rest} more" if rest > 0 else "")


def _both_sides(found: Difference) -> tuple[str, str]:
    expected, actual = found.expected, found.actual
    wanted = None if isinstance(expected, str) else as_sent(expected, found.protocol)
    given = None if isinstance(actual, Broken) else actual
    if isinstance(expected, Unordered | Map) and not isinstance(expected, Fields):
        width = 2 if isinstance(expected, Map) else 1
        wanted, given = in_order(wanted, width), in_order(given, width)
    return (
        expected if isinstance(expected, str) else describe(wanted, found.prefix, other=given),
        str(actual) if isinstance(actual, Broken) else describe(given, found.prefix, other=wanted),
    )


def script_of(steps: Sequence[Step]) -> Iterator[str]:
    """Lines for redis-cli. What it cannot do by itself is said in lines that start with #."""
    several = len({step.client for step in steps}) > 1
    client: int | None = None
    node_of: dict[int, int] = {}
    if on_nodes := any(step.node or slot_step(step.command) for step in steps):
        tag = first_tag(step.command for step in steps).decode("latin-1")
        yield f"# node 0 is the primary that has {tag or 'the slot'} at first; follow no redirect"
    for step in steps:
        if step.gap_ms:
            yield f"# wait {step.gap_ms} ms"
        node = node_of.get(step.client, 0) if step.node is None else step.node
        if on_nodes and (step.client != client or node != node_of[step.client]):
            yield f"# on node {node}" + (f", connection {step.client}" if several else "")
        elif several and step.client != client:
            yield "# on the replica" if step.client == REPLICA else f"# on connection {step.client}"
        client, node_of[step.client] = step.client, node
        if step.pipelined:
            yield "# in one write with the next command"
        if step.split_at:
            yield f"# in two writes, split after {step.split_at} bytes"
        if step.inline:
            yield "# as an inline command"
        if name_of(step.command) in SCANS:
            yield "# follow the cursor until it is 0"
        if step.command == RESTART:
            yield "# and start it again on the same folder"
        if LAST_DUMP in step.command:
            yield "# put in the payload that DUMP gave"
        if LAST_ID in step.command:
            yield "# put in the id that CLIENT ID gave"
        yield join_words([b"" if word == EMPTY_KEY else word for word in step.command])
