"""The output folder. Its top is the latest run's, and each earlier report is in `earlier/`."""

import fcntl
import itertools
import os
import re
import secrets
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePosixPath

import msgspec

from redquake_core.errors import UsageError
from redquake_core.results import Result, Results
from redquake_core.verdict import Outcome

EARLIER = "earlier"

# How each of our reports begins, in every release. A file that begins otherwise is the user's.
_OPENINGS = {
    "results.json": re.compile(rb'\{\s*"format":\s*\d+,\s*"redquake":'),
    "junit.xml": re.compile(rb'<\?xml[^>]*>\s*<testsuites name="redquake"'),
    "index.html": re.compile(rb"<!doctype html>\s*<!-- Written by redquake"),
    "summary.md": re.compile(rb"<!-- Written by redquake"),
}
_USUAL_REPORTS = ("index.html", "results.json", "junit.xml")
_OPENING_BYTES = 256
_SUBFOLDERS = ("stories", "histories", EARLIER)
_NAMED_FILE = re.compile(rb'"((?:stories|histories)/\w[\w.-]{0,250})"')


def render_json(results: Sequence[Result]) -> bytes:
    from redquake_reports.merging.comparing import compare_runs

    fields = msgspec.structs.asdict(Results(results=list(results)))
    if comparisons := compare_runs(results):
        fields["comparisons"] = comparisons
    encoded = msgspec.json.encode(fields)
    return msgspec.json.format(encoded, indent=1) + b"\n"


def check_folder(folder: Path, with_summary: bool = False) -> None:
    """Raise `UsageError` unless a report can go into `folder`. This leaves nothing behind."""
    with _clear_errors(folder), _locked(folder):
        for path in (folder, *(folder / name for name in _SUBFOLDERS)):
            nearest = next(each for each in (path, *path.parents) if os.path.lexists(each))
            if not nearest.is_dir():
                raise UsageError(f"{nearest} is not a folder; choose another --out")
            tempfile.TemporaryFile(dir=nearest).close()
        for name in _OPENINGS if with_summary else _USUAL_REPORTS:
            path = folder / name
            if os.path.lexists(path) and not _is_ours(path):
                raise UsageError(
                    f"{path} was not written by redquake, so it will not be replaced; "
                    "move it, or choose another --out"
                )


def write_folder(
    outcomes: Sequence[Outcome[Result]], folder: Path, with_summary: bool = False
) -> list[Result]:
    """Write the whole report. Return the results, whose paths now name the files as written."""
    from redquake_reports.junit import render_junit
    from redquake_reports.page import render_page
    from redquake_reports.summary import render_summary

    with_summary = with_summary or any(outcome.result.run is not None for outcome in outcomes)
    check_folder(folder, with_summary)
    with _clear_errors(folder):
        outcomes = [write_files(outcome, folder) for outcome in outcomes]
        results = [outcome.result for outcome in outcomes]
        reports = {
            "results.json": render_json(results),
            "junit.xml": render_junit(results, folder),
            "index.html": render_page(outcomes, folder),
        }
        if with_summary:
            reports["summary.md"] = render_summary(results, folder)
        folder.mkdir(parents=True, exist_ok=True)
        with _locked(folder):
            _move_to_earlier(folder)  # that of a run which ended while this one was at work
            for name, content in reports.items():
                _write_atomically(folder / name, content)
    return results


def set_aside(folder: Path) -> bool:
    """Call it as a run begins, so that however the run ends, no other's report stands for it.

    Return whether there was a report. If there was none, nothing is written.
    """
    with _clear_errors(folder), _locked(folder):
        return _move_to_earlier(folder)


def _move_to_earlier(folder: Path) -> bool:
    """Stories and histories are copied, as replay lines that were printed name them here."""
    reports = [folder / name for name in _OPENINGS if _is_ours(folder / name)]
    if not reports:
        return False
    (folder / EARLIER).mkdir(exist_ok=True)
    numbers = (int(each.name) for each in (folder / EARLIER).iterdir() if each.name.isdecimal())
    home = folder / EARLIER / f"{max(numbers, default=0) + 1:04}"
    home.mkdir()
    results = folder / "results.json"
    named = _NAMED_FILE.findall(results.read_bytes()) if results in reports else []
    for name in map(bytes.decode, set(named)):
        if (folder / name).is_file() and (folder / name).resolve().is_relative_to(folder.resolve()):
            _write_atomically(home / name, (folder / name).read_bytes())
    for report in reports:
        report.rename(home / report.name)
    return True


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Runs that end at once take turns, or the top could hold files of both."""
    with ExitStack() as held:
        with suppress(OSError):  # it may not be there yet, and NFS locks no folder
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            held.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def _is_ours(path: Path) -> bool:
    return _OPENINGS[path.name].match(_head(path, _OPENING_BYTES)) is not None


def write_files(outcome: Outcome[Result], folder: Path) -> Outcome[Result]:
    """Its stories and histories alone. Return it with their paths as written."""
    result, files = outcome.result, {}
    for wanted, content in outcome.files.items():
        with _clear_errors(folder):
            path = _free_path(folder, PurePosixPath(wanted), content)
            _write_atomically(folder / path, content)
        files[path] = content
        if path != wanted:
            encode = msgspec.json.encode
            renamed = encode(result).replace(encode(wanted), encode(path))
            result = msgspec.json.decode(renamed, type=type(result))
    return Outcome(result, files)


def _free_path(folder: Path, wanted: PurePosixPath, content: bytes) -> str:
    """An earlier story that the user has since edited is theirs, so ours goes beside it."""
    numbered = (wanted.with_stem(f"{wanted.stem}-{number}") for number in itertools.count(2))
    return next(
        str(path)
        for path in itertools.chain([wanted], numbered)
        if not os.path.lexists(folder / path) or _head(folder / path, len(content) + 1) == content
    )


def _head(path: Path, size: int) -> bytes:
    """The first bytes of a plain file. We write nothing else, so links and the like give none."""
    if path.is_symlink() or not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(size)


def _write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(8)}")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _clear_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot write the report to {folder}: {error.strerror}") from None
