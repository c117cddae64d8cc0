"""Reads earlier runs' folders, which may come from anywhere."""

import itertools
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from redquake_core.chaos import ChaosResult
from redquake_core.conformance import ConformanceResult
from redquake_core.errors import UsageError
from redquake_core.results import RESULTS_FORMAT, Result, Results
from redquake_core.story import read_story
from redquake_core.verdict import Outcome
from redquake_reports.merging.flaws import flaws_of

MAX_FILE_BYTES = 1 << 30
_OUR_PATH = re.compile(r"(stories|histories)/\w[\w.-]*")


class _Versioned(msgspec.Struct):
    format: int


def read_runs(places: Sequence[Path]) -> list[Outcome[Result]]:
    """Each place is an output folder, or the results file in one.

    A result that a merged report has already brought in is not taken twice.
    """
    outcomes: list[Outcome[Result]] = []
    merged_before: list[Result] = []
    for place in places:
        path = _results_file(place)
        stored = _read_results(path)
        labels = itertools.chain([str(place)], (f"{place} #{n}" for n in itertools.count(2)))
        used = {outcome.result.run for outcome in outcomes}
        run = next(label for label in labels if label not in used)
        taken = [_bare(outcome.result) for outcome in outcomes]
        for result in stored.results:
            if _bare(result) in (merged_before if result.run is None else taken):
                continue
            if result.run is not None:
                merged_before.append(_bare(result))
            result.run, result.version = result.run or run, result.version or stored.redquake
            outcomes.append(Outcome(result, dict(_files_of(result, path))))
    return outcomes


def _results_file(place: Path) -> Path:
    if place.is_file():
        if place.suffix == ".html":
            raise UsageError(f"{place} is a page; give its folder, or the results.json beside it")
        return place
    path = place / "results.json"
    if not any(place.glob("results.json")) and any(place.glob("*/results.json")):
        raise UsageError(f"{place} is no report, but holds some; give them as {place / '*'}")
    return path


def _bare(result: Result) -> Result:
    return replace(result, run=None, version=None)


def _read_results(path: Path) -> Results:
    try:
        text = _read(path).decode("utf-8-sig")
        version = msgspec.json.decode(text, type=_Versioned).format
        if version != RESULTS_FORMAT:
            raise UsageError(
                f"{path}: results format {version} is unknown; this version reads {RESULTS_FORMAT}"
            )
        stored = msgspec.json.decode(text, type=Results)
    except UnicodeDecodeError:
        raise UsageError(f"{path}: not UTF-8 text; save the results as UTF-8") from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise UsageError(f"{path}: damaged, or not redquake's results: {error}") from None
    if not stored.results:
        raise UsageError(f"{path}: there is no result in it")
    for result in stored.results:
        if flaw := next(flaws_of(result), None):
            raise UsageError(f"{path}: damaged: in {result.name}, {flaw}")
    return stored


def _read(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_FILE_BYTES or not path.is_file():
            raise UsageError(f"{path}: not a plain file of at most {MAX_FILE_BYTES >> 30} GiB")
        return path.read_bytes()
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None


def _files_of(result: Result, results_path: Path) -> Iterator[tuple[str, bytes]]:
    """Those that are there. Results are often passed on without them."""
    folder = results_path.parent
    for name in dict.fromkeys(_paths_in(result)):
        path = folder / name
        if not _OUR_PATH.fullmatch(name) or not _lies_within(path, folder):
            raise UsageError(f"{results_path}: {name} is not in this folder's stories or histories")
        if os.path.exists(path):  # noqa: PTH110, as Path's raises for a name that is too long
            content = _read(path)
            if name.startswith("stories/"):
                read_story(path)
            yield name, content


def _lies_within(path: Path, folder: Path) -> bool:
    """Wherever its links lead."""
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def _paths_in(result: Result) -> Iterator[str]:
    if isinstance(result, ConformanceResult):
        yield from (finding.story for finding in (*result.findings, *result.known))
    elif isinstance(result, ChaosResult):
        yield from (path for path in (result.story, result.history) if path is not None)
        yield from (path for each in result.findings for path in (each.story, each.history))
