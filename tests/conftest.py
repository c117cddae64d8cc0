import re
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest

from redquake import cli


@pytest.fixture
def main(tmp_path, monkeypatch):
    """main("run") is the command line in this process, and gives the exit code."""
    monkeypatch.chdir(tmp_path)
    stops = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    handlers = {number: signal.getsignal(number) for number in stops}

    def call(*words):
        monkeypatch.setattr(sys, "argv", ["redquake", *map(str, words)])
        with pytest.raises(SystemExit) as exit:
            cli.main()
        return exit.value.code or 0

    yield call
    for number, handler in handlers.items():
        signal.signal(number, handler)


@pytest.fixture
def in_process(main, capfd):
    """As the `redquake` fixture, without the cost of starting Python."""

    def run(*words):
        capfd.readouterr()
        return subprocess.CompletedProcess(words, main(*words), *capfd.readouterr())

    return run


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
