"""How large the page is for a history of a million operations, and how soon Chromium shows it.

python benchmarks/report_size.py [OPERATIONS]
"""

import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from random import Random

from playwright.sync_api import Browser, sync_playwright

from redquake_checkers.checking import check
from redquake_core.chaos import ChaosResult
from redquake_core.check import CheckResult
from redquake_core.history import NEMESIS, NS_PER_MS, Event, EventType, encode_history
from redquake_core.results import Result
from redquake_core.verdict import Outcome
from redquake_reports.folder import write_folder

MAX_PAGE_BYTES = 3_000_000
MAX_OPENING_S = 2.0
CLIENTS = 20
OPERATIONS_BETWEEN_FAULTS = 1000


def register_history(operations: int) -> list[Event]:
    """Rounds of one write and many reads, under faults. The last read of all is stale."""
    events: list[Event] = []
    random = Random(1)

    def add(process: int | str, type: EventType, f: str, value: object) -> None:
        time_ns = events[-1].time + round(random.lognormvariate(0, 2) * NS_PER_MS) if events else 0
        events.append(Event(len(events), time_ns, process, type, f, value))

    for done in range(0, operations, CLIENTS):
        if done % OPERATIONS_BETWEEN_FAULTS == 0:
            phase = "end" if done // OPERATIONS_BETWEEN_FAULTS % 2 else "start"
            add(NEMESIS, "info", "partition", {"phase": phase, "hosts": ["server"]})
        add(0, "invoke", "write", done)
        add(0, "ok", "write", done)
        for client in range(1, CLIENTS):
            add(client, "invoke", "read", None)
        for client in range(1, CLIENTS):
            add(client, "ok" if client % 7 else "fail", "read", done)
    events[-1].value = 0
    return events


def outcomes(operations: int) -> Iterator[tuple[str, Outcome[Result]]]:
    history = register_history(operations)
    judgement = check(history, "cas-register", seconds=600, memory_mb=8000)
    checked = CheckResult(
        name="history",
        model="cas-register",
        verdict=judgement.verdict,
        operations=judgement.operations,
        findings=judgement.findings,
    )
    yield f"a checked history, {checked.verdict}", Outcome(checked)
    path = "histories/long.jsonl"
    played = ChaosResult(name="long", verdict="valid", operations=operations, history=path)
    yield "a story's history, with plots", Outcome(played, {path: encode_history(history)})


def opening_s(browser: Browser, page_file: Path) -> float:
    """From the start of navigation to the first frame after the scripts have run."""
    with browser.new_page() as page:
        page.goto(page_file.as_uri())
        drawn = "new Promise(go => requestAnimationFrame(() => go(performance.now())))"
        return float(page.evaluate(drawn)) / 1000


def main() -> int:
    operations = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    misses = 0
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page_file = Path(folder, "index.html")
        for label, outcome in outcomes(operations):
            began_s = time.process_time()
            write_folder([outcome], Path(folder))
            written_s = time.process_time() - began_s
            size, opened_s = page_file.stat().st_size, opening_s(browser, page_file)
            misses += size >= MAX_PAGE_BYTES or opened_s >= MAX_OPENING_S
            print(
                f"{operations:,} operations, {label}: {size / 1000:,.0f} kB, "
                f"written in {written_s:.1f} CPU-s, opens in {opened_s:.2f} s"
            )
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
