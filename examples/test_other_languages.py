"""The scenarios in node/ and ruby/, as `redquake chaos` runs them."""

import os
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parent

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", ["redlock.toml::one-server", "bullmq.toml::at-least-once"])
def test_node_libraries_keep_their_promises(need, redquake, name):
    need("node")
    if not (os.environ.get("CI") or (EXAMPLES / "node" / "node_modules").exists()):
        pytest.skip("run npm install in examples/node")
    ran = redquake("chaos", EXAMPLES / "node" / name, "--runs", 3, "--seed", 1, "--jobs", 2)
    assert ran.returncode == 0, ran.stdout + ran.stderr


def test_sidekiq_loses_a_running_job_to_a_crash(need, redquake):
    need("sidekiq")
    ran = redquake("chaos", EXAMPLES / "ruby" / "sidekiq.toml::crash", "--seconds", 30, "--seed", 1)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert "breaks with lost" in ran.stdout
