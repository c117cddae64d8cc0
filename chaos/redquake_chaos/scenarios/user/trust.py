"""Which file a story may have run.

A story can come from anyone, and to replay it is to run the file that it names. So that file must
be one that the user names, or one in which a search of their own has already found something.
"""

import contextlib
import hashlib
import os
import shlex
from pathlib import Path

from redquake_chaos.scenarios.user.sources import SEPARATOR, is_in_a_file
from redquake_core.errors import UsageError


def remember(name: str) -> None:
    """The user has searched the scenario of this name."""
    if is_in_a_file(name):
        # Without the mark a replay only asks for --code, so a home that cannot be written is fine.
        with contextlib.suppress(OSError, RuntimeError):
            mark = _mark_of(Path(name.partition(SEPARATOR)[0]))
            mark.parent.mkdir(parents=True, exist_ok=True)
            mark.touch()


def file_to_run(named: str, story: Path) -> Path:
    """The story's path for it starts at the folder of the search, which may be above the story."""
    for folder in (Path(), *story.resolve().parents):
        with contextlib.suppress(OSError, RuntimeError, ValueError):
            if _mark_of(folder / named).exists() and (folder / named).is_file():
                return folder / named
    raise UsageError(
        f"to replay it is to run {named}, which no search of yours has run here; "
        f"if you trust that file, add --code {shlex.quote(named)}"
    )


def _mark_of(path: Path) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache / "redquake" / "trusted-1" / hashlib.sha256(bytes(path.resolve())).hexdigest()
