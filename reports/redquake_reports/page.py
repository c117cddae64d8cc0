"""`index.html`: one file that loads nothing from outside."""

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path

import jinja2
from markupsafe import Markup

from redquake_core.chaos import ChaosResult
from redquake_core.conformance import ConformanceResult
from redquake_core.results import Result, UntestedResult
from redquake_core.text import counted, printable
from redquake_core.verdict import Outcome
from redquake_core.version import VERSION
from redquake_reports.drawings.axes import spoken_duration
from redquake_reports.drawings.chart import clip, lane_name
from redquake_reports.findings import by_cause
from redquake_reports.kinds import kind_name, kind_of, summary_of
from redquake_reports.kinds.evidence import share
from redquake_reports.matrix import matrix_of
from redquake_reports.merging.comparing import compare_runs
from redquake_reports.merging.judging import deciding, overtaken
from redquake_reports.nature import Nature, nature_of, nature_of_finding
from redquake_reports.origin import origin_of, rerun_command, target_of
from redquake_reports.parts import Gist
from redquake_reports.shell import replay_command
from redquake_reports.status import (
    Status,
    headline,
    status_of,
    tally,
    worst_first,
    worst_status,
)

# Later ones win.
_STYLES = ("page", "findings", "matrix", "timeline", "plots", "cycle", "race", "stack")
_SCRIPTS = ("page", "copy", "search", "views", "timeline", "traces")


@dataclass(frozen=True)
class _Section:
    id: str
    result: Result
    kind: str
    status: Status
    summary: str
    gists: Sequence[Gist]
    is_overtaken: bool  # by a later run of its target
    parts: object  # the macros of its kind's template; None if it has an error


def render_page(outcomes: Sequence[Outcome[Result]], folder: Path) -> bytes:
    environment = _environment()
    results = [outcome.result for outcome in outcomes]
    sections = [
        _section(f"result-{number}", outcome, is_old, folder, environment)
        for number, (outcome, is_old) in enumerate(
            zip(outcomes, overtaken(results), strict=True), 1
        )
    ]
    left_open = [
        _section("changes", Outcome(each), False, folder, environment)
        for each in deciding(results)
        if isinstance(each, UntestedResult) and each not in results
    ]
    columns = {
        section.id: section.result
        for section in sections
        if isinstance(section.result, ConformanceResult)
        and (section.result.commands or section.result.findings or section.result.known)
        and section.parts
    }
    style, script = _joined("styles", _STYLES, "css"), _joined("scripts", _SCRIPTS, "js")
    page = environment.get_template("page.html").render(
        style=style,
        script=script,
        policy=_policy(style, script),
        version=VERSION,
        status=worst_status(results),
        headline=headline(results),
        tally=tally(results),
        sections=sections,
        worst_first=[sections[position] for position in worst_first(results)],
        worst=_worst([each for each in (*sections, *left_open) if not each.is_overtaken]),
        comparisons=compare_runs(results),
        columns={section.id: section for section in sections if section.id in columns},
        findings=by_cause(columns),
        matrix=matrix_of(columns),
    )
    return page.encode()


def _section(
    anchor: str,
    outcome: Outcome[Result],
    is_overtaken: bool,
    folder: Path,
    environment: jinja2.Environment,
) -> _Section:
    result, kind = outcome.result, kind_of(outcome.result)
    parts = None
    if result.error is None:
        context = {"id": anchor, "result": result, "files": outcome.files, "folder": folder}
        template = environment.get_template(f"{kind_name(result)}.html")
        parts = template.make_module({**context, **kind.page_context(outcome, folder)})
    gists = kind.gists(result) if parts else []
    name = kind_name(result)
    return _Section(
        anchor, result, name, status_of(result), summary_of(result), gists, is_overtaken, parts
    )


def _worst(sections: Sequence[_Section]) -> _Section | None:
    """What the page opens with: a finding, or else trouble, or else what was known to break."""
    order = (Status.FAILED, Status.ERROR, Status.UNKNOWN, Status.EXPECTED)
    return min(
        (section for section in sections if section.status in order),
        key=lambda each: (order.index(each.status), not each.gists, _is_a_limit(each.result)),
        default=None,
    )


def _is_a_limit(result: Result) -> bool:
    return isinstance(result, ChaosResult) and nature_of(result) is Nature.DOCUMENTED_LIMIT


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("redquake_reports"),
        autoescape=True,
        finalize=_visible,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        number="{:,}".format, clip=clip, share=share, duration=spoken_duration, lane=lane_name
    )
    helpers = (counted, nature_of, nature_of_finding, origin_of, replay_command, rerun_command)
    environment.globals.update({each.__name__: each for each in (*helpers, target_of, zip)})
    return environment


def _joined(folder: str, names: Sequence[str], suffix: str) -> Markup:
    home = files("redquake_reports") / folder
    return Markup("\n".join((home / f"{name}.{suffix}").read_text("utf-8") for name in names))


def _policy(style: str, script: str) -> Markup:
    """Only our own style and script may run, and nothing may be loaded or sent."""
    sources = {
        "default-src": "'none'",
        "style-src": _digest(style),
        "script-src": _digest(script),
        "img-src": "data:",
        "base-uri": "'none'",
        "form-action": "'none'",
    }
    return Markup("; ".join(f"{name} {source}" for name, source in sources.items()))


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _visible(value: object) -> object:
    """Spell out the control characters of users' text, which a browser would hide or obey."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return "\n".join(map(printable, value.split("\n")))
    return value
