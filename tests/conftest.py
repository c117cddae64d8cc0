import re
import subprocess
import sys
from contextlib import ExitStack

import pytest


@pytest.fixture
def serve():
    """serve(*words) gives the process, with `port`, `printed`, `last_line` and any `nodes`."""
    with ExitStack() as running:

        def start_serving(*words, **options):
            command = [sys.executable, "-m", "redquake", "serve", "--port", "0", *map(str, words)]
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            process = running.enter_context(subprocess.Popen(command, **pipes, **options))
            running.callback(process.kill)
            process.nodes, process.printed = {}, []
            while line := process.stdout.readline():
                process.printed.append(line)
                process.port, process.last_line = int(re.search(r":(\d+)", line)[1]), line
                if " pid " in line:
                    label, *_, pid = line.split()
                    process.nodes[label] = process.port, int(pid)
                elif not line.startswith("Shard "):
                    return process
            pytest.fail(process.stderr.read())

        yield start_serving
