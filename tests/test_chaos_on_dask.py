import json
import os
import subprocess
import sys
from contextlib import ExitStack
from functools import partial

import pytest

from redquake_chaos.execute import dask_cluster
from redquake_chaos.execute.dask_cluster import WorkersLost
from redquake_chaos.execute.process_pool import ProcessPool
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

LONE_WORKER = """
import asyncio, sys
from distributed import Worker

async def work():
    options = dict(host="127.0.0.1", dashboard_address="127.0.0.1:0", local_directory=".")
    async with Worker(sys.argv[1], **options) as worker:
        await worker.finished()

asyncio.run(work())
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


@pytest.fixture
def mortal_cluster(tmp_path):
    """Starts a scheduler here, and one worker process that nothing restarts."""
    distributed = pytest.importorskip("distributed")
    with ExitStack() as stack:

        def start(deaths_allowed):
            options = {"dashboard_address": "127.0.0.1:0", "allowed_failures": deaths_allowed}
            local = distributed.LocalCluster(
                n_workers=0, host="127.0.0.1", dashboard_address=None, scheduler_kwargs=options
            )
            address = stack.enter_context(local).scheduler_address
            command = [sys.executable, "-c", LONE_WORKER, address]
            stack.callback(stack.enter_context(subprocess.Popen(command, cwd=tmp_path)).kill)
            local.wait_for_workers(1, timeout=60)
            return address

        yield start


@pytest.mark.slow
def test_a_cluster_gives_the_result_that_one_process_does(redquake, cluster):
    def result(*how):
        run = redquake("chaos", "lock-token", "--seed", 1, "--runs", 55, "--json", *how)
        assert run.returncode == 0, run.stderr
        return json.loads(run.stdout)["results"][0] | {"seconds": None}

    assert result("--scheduler", cluster.stdout.readline().strip()) == result("--jobs", 1)
    work_done, _ = cluster.communicate("\n", timeout=60)
    assert int(work_done) > 0


def test_a_task_that_keeps_killing_its_workers_ends_the_search(mortal_cluster):
    address = mortal_cluster(deaths_allowed=0)
    with ProcessPool(scheduler=address) as pool, pytest.raises(WorkersLost, match="keep dying"):
        next(pool.in_order([partial(os._exit, 1)]))


def test_a_cluster_that_loses_its_last_worker_ends_the_search(mortal_cluster, monkeypatch):
    monkeypatch.setattr(dask_cluster, "_WORKERS_RETURN_WITHIN_S", 0.2)
    address = mortal_cluster(deaths_allowed=3)
    with (
        ProcessPool(scheduler=address) as pool,
        pytest.raises(WorkersLost, match="no workers left"),
    ):
        next(pool.in_order([partial(os._exit, 1)]))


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
    with pytest.raises(UsageError, match="pip install distributed"), ProcessPool(scheduler="x"):
        pass
