"""Fixtures for every part's tests."""

import contextlib
import gc
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from redquake.runners import running_under
from redquake_reference.engine.profiles import OLDEST, PROFILES
from testkit.processes import free_ports, serving
from testkit.versions import NOT_IN_CI, PROGRAMS

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# In the background or under nohup these are ignored, and our children would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)

pytest_plugins = ["worlds.tests.engine"]

SHARED = Path(__file__).resolve().parent.parent / "shared"
REDQUAKE = [sys.executable, "-m", "redquake"]


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Each worker loads every test. So keep their bytecode, and keep them from the collector."""
    gc.disable()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "dont_write_bytecode", False)
        collected = yield
    gc.freeze()
    gc.set_threshold(10_000)
    gc.enable()
    return collected


def _need(program):
    if path := shutil.which(program):
        return path
    is_required = os.environ.get("CI") == "true" and program not in NOT_IN_CI
    stop = pytest.fail if is_required else pytest.skip
    return stop(f"{program} is not installed")


@pytest.fixture(autouse=True)
def _own_cache(tmp_path_factory, monkeypatch):
    """Searches note which files may be replayed, and tests must not do so in the user's home."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture(autouse=True)
def _without_the_plugin(request):
    """Only the examples run as a user's tests would. The rest must not retry each other's runs."""

    def plain_harness():
        from redquake.harness import Harness

        return Harness()

    is_example = request.path.parent.name == "examples"
    with contextlib.nullcontext() if is_example else running_under(plain_harness):
        yield


@pytest.fixture(scope="session")
def need():
    """need("redis-cli") is the program's path; without it the test skips, or fails in CI."""
    return _need


@pytest.fixture(scope="session")
def shared():
    """The folder of public test data."""
    if not SHARED.is_dir():
        pytest.skip("the public data in ../shared is absent")
    return SHARED


@pytest.fixture
def unshrunk(monkeypatch):
    """A chaos search in this process reports the first story that fails, as it stands."""
    from redquake_chaos.execute.virtual_time import VirtualTimeExecutor

    monkeypatch.setattr("redquake_chaos.explore.search.SHRINK_SECONDS", 0)
    monkeypatch.setattr(VirtualTimeExecutor, "work_after_failure", 0)
    monkeypatch.setattr(VirtualTimeExecutor, "conditions", lambda self, story: ())


@pytest.fixture
def without_probing(monkeypatch):
    """For conformance runs on a server that lacks nothing. Probing is most of a short one."""
    monkeypatch.setattr("redquake_conformance.setup.probing.SYNTAXES", [])


@pytest.fixture
def free_port():
    return free_ports(1)[0]


@pytest.fixture
def start(tmp_path):
    """start("program", "--port", "{port}") runs a server until the test ends; gives its port."""
    with contextlib.ExitStack() as running:

        def start_server(*command, port=None):
            return running.enter_context(serving(command, port or free_ports(1)[0], tmp_path))

        yield start_server


@pytest.fixture
def profile():
    """That of `start_redis`, and of the engine in transcripts. `@versions` chooses others."""
    return OLDEST


@pytest.fixture
def start_redis(start, profile):
    """start_redis(*options, program=...) gives the port of a new real server."""
    own = next(PROGRAMS[name] for name, each in PROFILES.items() if each == profile)

    def start_real(*options, program=own):
        return start(
            _need(program), "--port", "{port}", "--bind", "127.0.0.1", "--save", "", *options
        )

    return start_real


@pytest.fixture
def start_bundled(start):
    """start_bundled(*options) gives the port of a new `redquake serve`."""
    return lambda *options: start(*REDQUAKE, "serve", "--port", "{port}", *options)


@pytest.fixture
def redquake(tmp_path):
    """redquake("chaos", "--list") runs the command line in an empty folder."""

    def run(*words, env=None, **options):
        return subprocess.run(
            [*REDQUAKE, *map(str, words)],
            cwd=tmp_path,
            env={**os.environ, **(env or {})},
            capture_output=True,
            text=True,
            timeout=300,
            **options,
        )

    return run
