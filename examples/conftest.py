"""Skips the examples of frameworks that are not installed, and starts a RabbitMQ for others.

That is on loopback, with its own ports, folders and cookie.
"""

import os
import secrets
import signal
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress

import pytest

from testkit.frameworks import NEEDS, skip_without

# The one on the PATH is Debian's wrapper, which would use the system's user and folders.
RABBITMQ = "/usr/lib/rabbitmq/bin/rabbitmq-server"
LOOPBACK = "127.0.0.1"
START_LIMIT_S = 180
# Each test in these is a search. test_frameworks.py and test_libraries.py have the quick tests.
SEARCHES = {*NEEDS, "order_worker", "pottery_redlock", "python_redis_lock", "redis_py_lock"}


class _Example(pytest.Module):
    def collect(self):
        skip_without(example := self.path.stem.removeprefix("test_"))
        if example in SEARCHES:
            self.add_marker("slow")
        return super().collect()


def pytest_pycollect_makemodule(module_path, parent):
    return _Example.from_parent(parent, path=module_path)


def free_ports(count):
    with ExitStack() as held:
        listeners = [held.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


@contextmanager
def serving(command, port, env, log):
    """Its children are in its process group, and end with it."""
    with log.open("w") as output:
        process = subprocess.Popen(
            command, env=env, cwd=log.parent, stdout=output, stderr=output, start_new_session=True
        )
    try:
        deadline_s = time.monotonic() + START_LIMIT_S
        while not is_listening(port):
            if process.poll() is not None or time.monotonic() > deadline_s:
                pytest.fail(f"{command[0]} did not start:\n{log.read_text()[-2000:]}")
            time.sleep(0.1)
        yield
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


@pytest.fixture(scope="module")
def rabbitmq_port(need, tmp_path_factory):
    rabbitmq, epmd = need(RABBITMQ), need("epmd")
    home = tmp_path_factory.mktemp("rabbitmq")
    amqp_port, distribution_port, epmd_port = free_ports(3)
    (home / "rabbitmq.conf").write_text(f"listeners.tcp.1 = {LOOPBACK}:{amqp_port}\n")
    (home / "plugins").write_text("[].\n")
    (home / ".erlang.cookie").touch(0o600)
    (home / ".erlang.cookie").write_text(secrets.token_hex())
    env = {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "LANG": "C.UTF-8",
        "ERL_EPMD_PORT": str(epmd_port),
        "ERL_AFLAGS": "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
        "RABBITMQ_NODENAME": "example@localhost",
        "RABBITMQ_DIST_PORT": str(distribution_port),
        "RABBITMQ_CONF_ENV_FILE": str(home / "absent.conf"),
        "RABBITMQ_ADVANCED_CONFIG_FILE": str(home / "absent.config"),
        "RABBITMQ_CONFIG_FILE": str(home / "rabbitmq.conf"),
        "RABBITMQ_CONFIG_FILES": str(home / "absent.d"),
        "RABBITMQ_ENABLED_PLUGINS_FILE": str(home / "plugins"),
        "RABBITMQ_MNESIA_BASE": str(home / "data"),
        "RABBITMQ_LOG_BASE": str(home / "logs"),
    }
    name_server = [epmd, "-address", LOOPBACK, "-port", str(epmd_port)]
    with (
        serving(name_server, epmd_port, env, home / "epmd.log"),
        serving([rabbitmq], amqp_port, env, home / "rabbitmq.log"),
    ):
        yield amqp_port
