"""The summary in the terminal. It is plain lines, so that what people copy is never wrapped."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

from redquake_core.results import Result
from redquake_core.text import printable
from redquake_reports.folder import EARLIER
from redquake_reports.kinds import kind_of, summary_of
from redquake_reports.merging.comparing import compare_runs
from redquake_reports.merging.judging import deciding
from redquake_reports.origin import run_label
from redquake_reports.status import Status, headline, status_of, tally, worst_status

_STYLE_CODES = {"plain": "", "strong": "1", "faint": "2"}
_STATUS_CODES = {
    Status.ERROR: "1;31",
    Status.FAILED: "1;31",
    Status.UNKNOWN: "1;33",
    Status.PASSED: "1;32",
    Status.EXPECTED: "1;36",
}


def print_summary(results: Sequence[Result], folder: Path | None, stream: TextIO) -> None:
    coloured = stream.isatty() and not os.environ.get("NO_COLOR")

    def styled(text: str, code: str) -> str:
        return f"\x1b[{code}m{printable(text)}\x1b[0m" if coloured and code else printable(text)

    for result in deciding(results):
        status = status_of(result)
        # An error's text goes to stderr.
        summary = status.phrase if status is Status.ERROR else summary_of(result)
        seed = "" if result.seed is None else f" (seed {result.seed})"
        label = styled(status.word.upper().ljust(8), _STATUS_CODES[status])
        print(f"{label} {styled(run_label(result), '1')}: {printable(summary)}{seed}", file=stream)
        is_brief = status is Status.ERROR or result.run is not None  # its own run told the rest
        details = [] if is_brief else list(kind_of(result).lines(result, folder))
        for line in details:
            indent = "  " if line.text else ""
            print(indent + styled(line.text, _STYLE_CODES[line.style]), file=stream)
        if details:
            print(file=stream)
    for comparison in compare_runs(results):
        print(styled(f"{comparison.title}: {comparison.tally}", "1"), file=stream)
        for change, titles in comparison.changes.items():
            for title in titles if change != "unchanged" else ():
                print(printable(f"  {change}: {title}"), file=stream)
    verdict = styled(headline(results), _STATUS_CODES[worst_status(results)])
    print(f"{verdict}: {tally(results)}.", file=stream)
    if folder is not None:
        if (folder / EARLIER).is_dir():
            print(printable(f"Earlier reports: {folder / EARLIER}"), file=stream)
        print(printable(f"Report: {folder / 'index.html'}"), file=stream)
