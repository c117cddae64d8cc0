import signal
import socket
import subprocess
import sys

import pytest
import redis


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_it_says_where_it_listens_and_stops_cleanly(stop):
    command = [sys.executable, "-m", "redquake", "serve", "server", "--port", "0"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            url = server.stdout.readline().removeprefix("Listening on ").strip()
            assert url.startswith("redis://127.0.0.1:")
            with redis.from_url(url) as client:
                assert client.ping()
                server.send_signal(stop)
                assert server.communicate(timeout=30) == ("", "")
        finally:
            server.kill()
    assert server.returncode == 0


def test_a_busy_port_is_one_clear_line(redquake):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = redquake("serve", "--port", port)
    assert result.returncode == 2
    assert result.stderr == (
        f"redquake: cannot listen on 127.0.0.1 port {port}: Address already in use\n"
    )


@pytest.mark.parametrize(
    "option", [("--maxmemory", "lots"), ("--maxmemory-policy", "fifo"), ("--bind", "")]
)
def test_a_bad_option_is_named(in_process, option):
    result = in_process("serve", "--port", 0, *option)
    assert result.returncode == 2
    assert result.stderr.startswith(f"redquake: {option[0]} ")


def test_options_reach_the_server(start_bundled):
    port = start_bundled(
        "--requirepass", "sécret", "--maxmemory", "1mb", "--maxmemory-policy", "allkeys-lru"
    )
    with pytest.raises(redis.AuthenticationError):
        redis.from_url(f"redis://127.0.0.1:{port}").ping()
    with redis.Redis("127.0.0.1", port, password="sécret") as client:
        for number in range(30):
            client.set(number, bytes(100_000))
        assert client.dbsize() == 10
        assert client.info()["evicted_keys"] == 20


@pytest.mark.parametrize("options", [{}, {"protocol": 2}, {"protocol": 3}])
def test_redis_py(start_bundled, options):
    with redis.Redis("127.0.0.1", start_bundled(), **options) as client:
        assert client.pipeline().set("k", 1).incr("k").execute() == [True, 2]
        with client.lock("lock", timeout=100) as lock:
            assert lock.extend(100)
            assert not client.lock("lock").acquire(blocking=False)
        assert not client.exists("lock")
        with client.pubsub() as subscriber:
            subscriber.subscribe("c")
            assert subscriber.get_message(timeout=30)["type"] == "subscribe"
            assert client.publish("c", "hi") == 1
            assert subscriber.get_message(timeout=30)["data"] == b"hi"
        assert client.command()["get"]["arity"] == 2
        assert client.client_info()["id"] == client.client_id()
        assert client.config_get("maxmemory") == {"maxmemory": "0"}


def test_redis_cli_and_redis_benchmark(start_bundled, need):
    address = ["-h", "127.0.0.1", "-p", str(start_bundled())]

    def run(program, *words, typed=None):
        result = subprocess.run(
            [need(program), *address, *words],
            input=typed,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    assert run("redis-cli", typed='SET k "a b"\nGET k\n') == "OK\na b\n"
    assert "errors: 0, replies: 2" in run("redis-cli", "--pipe", typed="INCR n\r\nINCR n\r\n")
    assert "Biggest string found" in run("redis-cli", "--bigkeys")
    assert run("redis-benchmark", "-q", "-n", "200").count("requests per second") == 20
