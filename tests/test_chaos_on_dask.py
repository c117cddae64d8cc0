import json
import subprocess
import sys

import pytest

from redquake_chaos.crew import Crew
from redquake_core.errors import UsageError

CLUSTER = """
import sys
from distributed import LocalCluster

if __name__ == "__main__":
    options = dict(host="127.0.0.1", dashboard_address=None, local_directory=".")
    options |= dict(protocol="tcp://", processes=False, n_workers=1, threads_per_worker=2)
    # Dask would otherwise serve HTTP on its usual port, even with no dashboard.
    with LocalCluster(scheduler_kwargs=dict(dashboard_address="127.0.0.1:0"), **options) as cluster:
        print(cluster.scheduler_address, flush=True)
        sys.stdin.readline()
        print(sum(len(each.state.log) for each in cluster.workers.values()), flush=True)
"""


@pytest.fixture
def cluster(tmp_path_factory):
    pytest.importorskip("distributed")
    with subprocess.Popen(
        [sys.executable, "-c", CLUSTER],
        cwd=tmp_path_factory.mktemp("dask"),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def test_a_cluster_gives_the_result_that_one_process_does(redquake, cluster):
    def result(*how):
        run = redquake("chaos", "lock-token", "--seed", 1, "--runs", 55, "--json", *how)
        assert run.returncode == 0, run.stderr
        return json.loads(run.stdout)["results"][0] | {"seconds": None}

    assert result("--scheduler", cluster.stdout.readline().strip()) == result("--jobs", 1)
    work_done, _ = cluster.communicate("\n", timeout=60)
    assert int(work_done) > 0


@pytest.mark.parametrize(
    ("address", "message"),
    [("tcp://127.0.0.1:{port}", "no Dask scheduler answers"), ("what://127.0.0.1:{port}", "what")],
)
def test_a_bad_address_is_one_line(redquake, free_port, address, message):
    pytest.importorskip("distributed")
    run = redquake("chaos", "lock-token", "--scheduler", address.format(port=free_port))
    assert (run.returncode, run.stdout, run.stderr.count("\n")) == (2, "", 1)
    assert message in run.stderr


def test_without_dask_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(UsageError, match=r"pip install 'redquake\[dask\]'"), Crew(scheduler="x"):
        pass
