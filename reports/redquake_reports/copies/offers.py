"""The texts that each finding offers, by the name on their button."""

import json
from pathlib import Path
from typing import Any

from redquake_core.chaos import ChaosFinding, ChaosResult
from redquake_core.conformance import ConformanceFinding, ConformanceResult, ConformanceStory
from redquake_core.story import encode_story
from redquake_core.verdict import Outcome
from redquake_reports import markdown
from redquake_reports.copies.bug_report import bug_report
from redquake_reports.copies.redis_cli import obstacle, redis_cli_lines
from redquake_reports.copies.reproduction import Reproduction
from redquake_reports.origin import origin_of
from redquake_reports.shell import replay_command

Offers = dict[str, list[str]]

# A longer story would swell the page, and fit in no bug report. It is run from its file.
MAX_STORY_BYTES = 200_000


def conformance_offers(
    result: ConformanceResult, folder: Path, finding: ConformanceFinding
) -> Offers:
    options = replay_options(result, finding)
    story = encode_story(
        ConformanceStory(
            title=finding.title,
            seed=result.seed or 0,
            profile=finding.profile,
            steps=finding.steps,
            check=finding.check,
            settings=finding.settings,
        )
    )
    sides = markdown.block(finding.sides("Target"))
    if len(story) > MAX_STORY_BYTES:
        shell = [replay_command(folder, finding.story, *options)]
        return {"Markdown": bug_report(finding.title, [sides], shell, origin_of(result))}
    reproduction = Reproduction(finding.title, json.loads(story), options)
    if why := obstacle(finding, options):
        shell = [f"# redis-cli cannot show this, as {why}.", *reproduction.as_shell()]
    else:
        shell = redis_cli_lines(finding, options)
    account = [markdown.block(finding.script), "The reply that differs:", sides]
    return {
        "redis-cli": shell,
        "pytest": reproduction.as_pytest(),
        "Markdown": bug_report(finding.title, account, shell, origin_of(result)),
    }


def replay_options(result: ConformanceResult, finding: ConformanceFinding) -> list[str]:
    """`--disposable` clears the server, so it stays only where the story needs it."""
    needless = "--disposable" if finding.own_keys_only else None
    return [option for option in result.replay_options if option != needless]


def chaos_offers(outcome: Outcome[ChaosResult], folder: Path, finding: ChaosFinding) -> Offers:
    result, story = outcome.result, _short_story(outcome.files.get(finding.story, b""))
    title = f"{result.name}: {finding.anomaly}"
    account = [
        markdown.text(" ".join(finding.explanation)),
        "\n".join(
            f"{number}. {markdown.text(moment.sentence)}"
            for number, moment in enumerate(finding.timeline.moments, 1)
        ),
    ]
    if traceback := finding.evidence.traceback:
        account.append(markdown.block(traceback.splitlines()))
    if story is None:
        shell = [replay_command(folder, finding.story, *result.world_options)]
        return {"Markdown": bug_report(title, account, shell, origin_of(result))}
    reproduction = Reproduction(title, story, result.world_options)
    shell = reproduction.as_shell()
    return {
        "shell": shell,
        "pytest": reproduction.as_pytest(),
        "Markdown": bug_report(title, account, shell, origin_of(result)),
    }


def _short_story(content: bytes) -> dict[str, Any] | None:
    """None if its file is missing, too long or no story."""
    try:
        return json.loads(content) if len(content) <= MAX_STORY_BYTES else None
    except ValueError:
        return None
