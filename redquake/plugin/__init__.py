"""The pytest plugin. Every pytest run loads this file, so the rest is imported only on use.

options     what the command line and the ini file say
running     what `verify` and `conform` do differently under pytest
retrying    the stories of earlier failures, in pytest's cache
reporting   one report for the whole run
serving     the bundled systems behind the fixtures
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, cast

import pytest

from redquake import runners
from redquake.plugin.options import add_options, from_ini, setting
from redquake.plugin.reporting import NAME, Reporter, abandon

if TYPE_CHECKING:
    from redquake.harness import Harness
    from redquake.plugin.serving import Served

Serve = Callable[..., "Served"]


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    add_options(parser)
    config = cast(pytest.Config, pluginmanager.get_plugin("pytestconfig"))
    # A wrong option or a broken conftest.py ends pytest before any other hook of ours.
    config.add_cleanup(lambda: abandon(config) if _is_refusal(sys.exception()) else None)


def _is_refusal(error: BaseException | None) -> bool:
    return isinstance(error, pytest.UsageError) or type(error).__name__ == "ConftestImportFailure"


def pytest_configure(config: pytest.Config) -> None:
    try:
        from_ini(config)  # a bad value is refused before any test runs
    except pytest.UsageError:
        abandon(config)
        raise
    reporter = Reporter(config)
    config.pluginmanager.register(reporter, NAME)

    def new_harness() -> "Harness":
        from redquake.plugin.running import PytestHarness

        return PytestHarness(config, reporter)

    undo = ExitStack()
    config.add_cleanup(undo.close)
    undo.enter_context(runners.running_under(new_harness))


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "redquake_group" in metafunc.fixturenames and not _picks_its_groups(metafunc):
        from redquake.platforms import is_supported

        if not is_supported():  # the test says so, where an error here would stop all the others
            metafunc.parametrize("redquake_group", ["all"])
            return
        from redquake_conformance.generate.command_set import GROUPS

        metafunc.parametrize("redquake_group", GROUPS)


def pytest_make_parametrize_id(val: object, argname: str) -> str | None:
    if argname != "redquake_target" or not isinstance(val, str):
        return None
    from redquake_core.text import hide_passwords

    return ascii(hide_passwords(val))[1:-1]


def _picks_its_groups(metafunc: pytest.Metafunc) -> bool:
    marks = metafunc.definition.iter_markers("parametrize")
    names = (mark.args[0] if mark.args else mark.kwargs["argnames"] for mark in marks)
    return any("redquake_group" in each for each in names)


@pytest.fixture(scope="session")
def redquake_target(pytestconfig: pytest.Config) -> str:
    """The URL of --redquake-target. Without one, the test skips."""
    from redquake.plugin.secret import SecretUrl

    return SecretUrl(setting(pytestconfig, "target") or pytest.skip("no --redquake-target given"))


@pytest.fixture
def redquake_serve() -> Iterator[Serve]:
    """redquake_serve("proxy", "--shards", 5) runs `redquake serve` until the test ends."""
    from redquake.platforms import check_platform

    check_platform()
    from redquake.plugin.serving import serving

    with ExitStack() as running:
        yield lambda *words: running.enter_context(serving(*words))


@pytest.fixture
def redquake_server(redquake_serve: Serve) -> "Served":
    """A new bundled server. It has `url`, `host` and `port`."""
    return redquake_serve("server")


@pytest.fixture
def redquake_proxy(redquake_serve: Serve) -> "Served":
    """A new bundled proxy over three shards."""
    return redquake_serve("proxy")


@pytest.fixture
def redquake_cluster(redquake_serve: Serve) -> "Served":
    """A new bundled cluster of three primaries, each with a replica."""
    return redquake_serve("cluster")


@pytest.fixture
def redquake_locks(redquake_serve: Serve) -> "Served":
    """A new bundled lock service of three nodes."""
    return redquake_serve("locks")
