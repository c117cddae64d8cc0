"""The output folder. Nothing in it is ever removed, and only our own reports are replaced."""

import hashlib
import itertools
import os
import re
import secrets
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

import msgspec

from redquake_core.errors import UsageError
from redquake_core.results import Result, Results
from redquake_core.verdict import Outcome
from redquake_reports.merging.comparing import compare_runs

# How each of our reports begins, in every release. A file that begins otherwise is the user's.
_OPENINGS = {
    "index.html": re.compile(rb"<!doctype html>\s*<!-- Written by redquake"),
    "results.json": re.compile(rb'\{\s*"format":\s*\d+,\s*"redquake":'),
    "junit.xml": re.compile(rb'<\?xml[^>]*>\s*<testsuites name="redquake"'),
    "summary.md": re.compile(rb"<!-- Written by redquake"),
}
_USUAL_REPORTS = ("index.html", "results.json", "junit.xml")
_OPENING_BYTES = 256
_SUBFOLDERS = ("stories", "histories")


def render_json(results: Sequence[Result]) -> bytes:
    fields = msgspec.structs.asdict(Results(results=list(results)))
    if comparisons := compare_runs(results):
        fields["comparisons"] = comparisons
    encoded = msgspec.json.encode(fields)
    return msgspec.json.format(encoded, indent=1) + b"\n"


def check_folder(folder: Path, with_summary: bool = False) -> None:
    """Raise `UsageError` unless a report can go into `folder`. This leaves nothing behind."""
    with _clear_errors(folder):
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


def write_folder(outcomes: Sequence[Outcome[Result]], folder: Path) -> list[Result]:
    """Write the whole report. Return the results, whose paths now name the files as written."""
    from redquake_reports.junit import render_junit
    from redquake_reports.page import render_page
    from redquake_reports.summary import render_summary

    is_merged = any(outcome.result.run is not None for outcome in outcomes)
    check_folder(folder, with_summary=is_merged)
    with _clear_errors(folder):
        outcomes = [write_files(outcome, folder) for outcome in outcomes]
        results = [outcome.result for outcome in outcomes]
        _write_atomically(folder / "results.json", render_json(results))
        _write_atomically(folder / "junit.xml", render_junit(results, folder))
        _write_atomically(folder / "index.html", render_page(outcomes, folder))
        if is_merged or _is_ours(folder / "summary.md"):  # which would now be stale
            _write_atomically(folder / "summary.md", render_summary(results, folder))
    return results


def keep_results(folder: Path) -> None:
    """Copy `results.json` beside itself, before a report that has read it replaces it."""
    with _clear_errors(folder):
        content = (folder / "results.json").read_bytes()
        name = PurePosixPath(f"results-{hashlib.sha256(content).hexdigest()[:8]}.json")
        _write_atomically(folder / _free_path(folder, name, content), content)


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
