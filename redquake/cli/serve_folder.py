"""What `redquake serve` says about its `--dir`."""

import os
import sys
from pathlib import Path

from redquake.cli.serve_vetting import System
from redquake_reference.launch import ports_file
from redquake_reference.proxy.layout import LAYOUT_FILE
from redquake_reference.storage.store import DATA_FILE

_LONE_NODES_FILES = {System.SERVER: DATA_FILE, System.PROXY: LAYOUT_FILE}


def where_data_is(folder: Path | None) -> str:
    return f"Its data is in {folder}." if folder else "It has no --dir, so its data ends with it."


def warn_of_other_systems(folder: Path, system: System) -> None:
    """Each keeps files of its own, so one that starts beside another seems to have lost all."""
    if not _holds(folder, system):
        for other in System:
            if _holds(folder, other):
                print(
                    f"{folder} holds the data of `serve {other}`, which stays as it is. "
                    f"`serve {system}` does not read it.",
                    file=sys.stderr,
                )


def _holds(folder: Path, system: System) -> bool:
    names = (ports_file(system), _LONE_NODES_FILES.get(system))
    return any(name and os.path.lexists(folder / name) for name in names)
