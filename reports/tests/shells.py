import os
import subprocess
import sys
from pathlib import Path


def in_shell(lines, folder, **variables):
    """What `lines` print when they are pasted into a shell that has our programs on its path."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.run(
        ["sh"],
        input="\n".join([*lines, ""]),
        cwd=folder,
        env={**os.environ, "PATH": path, **variables},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=60,
    ).stdout
