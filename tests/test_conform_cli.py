import json
import signal
import socket
import subprocess
import sys
from itertools import chain

import pytest
import redis

from conformance.tests.clusters import on_each, slots_seen
from conformance.tests.conftest import PLANTED_SERVER
from testkit.processes import wait_until
from testkit.real_cluster import real_cluster

ONE_GROUP = ("--only", "string,sequences")
QUICK = ("--runs", 3, "--seed", 1, *ONE_GROUP)


def everything_written(done, folder):
    files = [path.read_text() for path in folder.rglob("*") if path.is_file()]
    return "".join([done.stdout, done.stderr, *files])


@pytest.mark.usefixtures("without_probing")
def test_a_finding_is_printed_saved_replayed_accepted_and_seen_fixed(
    in_process, start, start_bundled, tmp_path
):
    port = start(sys.executable, PLANTED_SERVER, "GETSET:keeps-ttl", "--port", "{port}")
    broken, mended = f"redis://127.0.0.1:{port}", f"redis://127.0.0.1:{start_bundled()}"

    done = in_process("conform", broken, *QUICK, "--runs", 1000, "-x", "--write-known", "k.toml")
    assert done.returncode == 1
    assert "GETSET keeps the TTL" in done.stdout
    assert "GETSET k1 a\n    PTTL k1\n" in done.stdout
    report = tmp_path / "redquake-report"
    (finding,) = json.loads((report / "results.json").read_text())["results"][0]["findings"]
    assert finding["steps"][-1] == {"client": 0, "command": ["PTTL", "k1"]}
    assert "GETSET keeps the TTL" in (report / "index.html").read_text()
    assert 'failures="1"' in (report / "junit.xml").read_text()

    story = report / finding["story"]
    assert in_process("replay", story, "--target", broken).returncode == 1
    assert in_process("replay", story, "--target", mended).returncode == 0

    done = in_process("conform", broken, *QUICK, "--known", "k.toml", "--json")
    (result,) = json.loads(done.stdout)["results"]
    assert (done.returncode, len(result["known"]), result["fixed"]) == (0, 1, [])
    done = in_process("conform", mended, *QUICK, "--known", "k.toml")
    assert done.returncode == 0
    assert "Fixed, and still listed as known: GETSET: keeps the TTL" in done.stdout
    assert not (tmp_path / ".hypothesis").exists()


def test_a_password_appears_nowhere(redquake, start_redis, tmp_path):
    """In a process of its own, since pytest would keep log lines and warnings from stderr."""
    port = start_redis(
        "--requirepass", "other", "--user", "ann", "on", ">hunter2", "~*", "&*", "+@all"
    )
    done = redquake("conform", f"redis://ann:hunter2@127.0.0.1:{port}/2", "--runs", 3)
    assert done.returncode == 0, done.stdout
    assert "hunter2" not in everything_written(done, tmp_path / "redquake-report")


@pytest.mark.parametrize(
    ("options", "credentials", "cause"),
    [
        (["--requirepass", "other"], ":hunter2@", "wrong user or password"),
        (["--requirepass", "other"], "", "it needs a password"),
        (["--maxmemory", "1"], "", "OOM"),
        (["--cluster-enabled", "yes", "--cluster-port", "0"], "", "cluster that has no slots"),
    ],
)
def test_a_target_that_cannot_be_tested_is_one_line(
    in_process, start_redis, options, credentials, cause
):
    done = in_process("conform", f"redis://{credentials}127.0.0.1:{start_redis(*options)}")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert cause in done.stderr
    assert "hunter2" not in done.stderr


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "give either"),
        (["redis://127.0.0.1:{port}"], "Connection refused"),
        (["redis://127.0.0.1:{port}", "--only", "lists"], "no group is called 'lists'"),
        (["redis://127.0.0.1:{port}", "--profile", "redis-1"], "no profile is called"),
        (["redis://127.0.0.1:{port}", "--known", "absent.toml"], "No such file"),
        (["--start", "true"], "needs {port}"),
        (
            ["--start", "sh -c 'echo no config; exit 3' {port}"],
            "status 3 before it listened: no config",
        ),
    ],
)
def test_wrong_use_is_one_line(in_process, free_port, words, cause):
    done = in_process("conform", *(w.replace(":{port}", f":{free_port}") for w in words))
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert cause in done.stderr


@pytest.fixture
def certificate(need, tmp_path):
    """The options that make a server use it."""
    subprocess.run(
        f"{need('openssl')} req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -days 1"
        " -subj /CN=test -addext subjectAltName=IP:127.0.0.1".split(),
        cwd=tmp_path,
        check=True,
        capture_output=True,
    )
    files = {"cert": "cert", "key": "key", "ca-cert": "cert"}
    options = [(f"--tls-{kind}-file", str(tmp_path / name)) for kind, name in files.items()]
    return [*chain(*options), "--tls-auth-clients", "no"]


@pytest.mark.usefixtures("without_probing")
def test_tls_and_unix_sockets(in_process, start_redis, certificate, free_port, tmp_path):
    start_redis("--tls-port", free_port, *certificate, "--unixsocket", "s")
    secure = f"rediss://127.0.0.1:{free_port}"
    assert in_process("conform", f"{secure}?ssl_ca_certs=cert", *QUICK).returncode == 0
    assert "certificate verify failed" in in_process("conform", secure).stderr
    assert in_process("conform", f"unix://{tmp_path}/s", *QUICK).returncode == 0


@pytest.mark.slow
def test_slots_move_on_a_cluster_with_tls_and_a_password(redquake, certificate, need, tmp_path):
    options = ["--port", "0", "--tls-port", "{port}", "--tls-cluster", "yes", *certificate]
    options += ["--requirepass", "other", "--user", "ann", "on", ">hunter2", "~*", "&*", "+@all"]
    url = f"rediss://ann:hunter2@127.0.0.1:{{port}}?ssl_ca_certs={tmp_path / 'cert'}"
    with real_cluster(need("redis-server"), options, url) as urls:
        done = redquake("conform", urls[1], "--disposable", *QUICK, "--runs", 6, "--json")
    (result,) = json.loads(done.stdout)["results"]
    assert (result["verdict"], result["primaries"]) == ("valid", 3)
    assert result["slot_move_steps"]["MIGRATE"] > 0
    assert "hunter2" not in everything_written(done, tmp_path / "redquake-report")


def test_a_story_cannot_erase_a_server_that_is_not_disposable(in_process, start_redis, tmp_path):
    steps = [{"client": 0, "command": ["FLUSHALL"]}]
    story = {"format": 1, "kind": "conformance", "title": "", "seed": 0, "steps": steps}
    (tmp_path / "story.json").write_text(json.dumps(story))
    done = in_process("replay", "story.json", "--target", f"redis://127.0.0.1:{start_redis()}")
    assert done.returncode == 2
    assert "step 1, FLUSHALL" in done.stderr


def test_a_url_in_the_place_of_a_file_keeps_its_password(in_process):
    done = in_process("replay", "redis://:hunter2@127.0.0.1")
    assert done.returncode == 2
    assert "hunter2" not in done.stderr


def running(*words, cwd):
    command = [sys.executable, "-m", "redquake", "conform", *words, "--seconds", "300"]
    return subprocess.Popen(command, cwd=cwd, stdout=subprocess.PIPE, text=True)


@pytest.mark.parametrize(
    "stop",
    [
        signal.SIGINT,
        *(pytest.param(each, marks=pytest.mark.slow) for each in (signal.SIGTERM, signal.SIGHUP)),
    ],
)
def test_an_interrupted_search_reports_and_leaves_no_key(start_redis, tmp_path, stop):
    port = start_redis()
    with (
        redis.Redis("127.0.0.1", port) as client,
        running(f"redis://127.0.0.1:{port}", cwd=tmp_path) as search,
    ):
        wait_until(lambda: client.info()["total_commands_processed"] > 6000)
        search.send_signal(stop)
        assert "interrupted" in search.communicate(timeout=60)[0]
        assert search.returncode == 3
        assert client.info("keyspace") == {}


INTERRUPTED_IN_A_FINALIZER = """
import signal, time
from redquake import cli

class Garbage:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)

def command(**options):
    Garbage()
    for _ in range(600):
        time.sleep(0.1)
    return 0

cli.app = command
cli.main()
"""


def test_an_interrupt_that_lands_in_a_finalizer_is_not_lost(tmp_path):
    done = subprocess.run([sys.executable, "-c", INTERRUPTED_IN_A_FINALIZER], cwd=tmp_path)
    assert done.returncode == 3


def test_an_interrupted_search_leaves_no_slot_open(need, tmp_path):
    with real_cluster(need("redis-server")) as urls:
        before = slots_seen(urls)
        with running(urls[0], "--disposable", *ONE_GROUP, cwd=tmp_path) as search:
            wait_until(lambda: b"->-" in b"".join(on_each(urls, "CLUSTER", "NODES")))
            search.send_signal(signal.SIGINT)
            assert "interrupted" in search.communicate(timeout=60)[0]
        assert (slots_seen(urls), on_each(urls, "DBSIZE")) == (before, [0, 0, 0])


def test_a_started_target_ends_with_us_even_when_we_are_killed(need, tmp_path):
    server = f"{need('redis-server')} --bind 127.0.0.1 --port {{port}} --unixsocket s"

    def listens():
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(tmp_path / "s")) == 0

    with running("--start", server, cwd=tmp_path) as search:
        wait_until(listens)
        search.kill()
    wait_until(lambda: not listens())
