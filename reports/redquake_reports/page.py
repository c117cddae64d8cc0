"""`index.html`: one file that loads nothing from outside."""

from collections.abc import Sequence
from pathlib import Path

import jinja2
from markupsafe import Markup

from redquake_core.results import Result
from redquake_core.text import counted, printable
from redquake_core.verdict import Outcome
from redquake_core.version import VERSION
from redquake_reports.kinds import kind_name, kind_of, summary_of
from redquake_reports.parts import replay_command
from redquake_reports.status import Status, headline, status_of, tally, worst_status


def render_page(outcomes: Sequence[Outcome[Result]], folder: Path) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("redquake_reports"),
        autoescape=True,
        finalize=_visible,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = "{:,}".format
    environment.globals.update(counted=counted, replay_command=replay_command)

    def body(outcome: Outcome[Result]) -> Markup:
        result = outcome.result
        if result.error is not None:
            return Markup()
        template = environment.get_template(f"{kind_name(result)}.html")
        context = kind_of(result).page_context(outcome)
        return Markup(template.render(context, result=result, folder=folder))

    results = [outcome.result for outcome in outcomes]
    sections = [
        {
            "id": f"result-{number}",
            "result": outcome.result,
            "kind": kind_name(outcome.result),
            "status": status_of(outcome.result),
            "summary": summary_of(outcome.result),
            "body": body(outcome),
        }
        for number, outcome in enumerate(outcomes, 1)
    ]
    page = environment.get_template("page.html").render(
        version=VERSION,
        status=worst_status(results),
        headline=headline(results),
        tally=tally(results),
        sections=sections,
        statuses=list(Status),
    )
    return page.encode()


def _visible(value: object) -> object:
    """Spell out the control characters of users' text, which a browser would hide or obey."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return "\n".join(map(printable, value.split("\n")))
    return value
