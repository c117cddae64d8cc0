"""The search catches bugs planted in storage. benchmarks/storage_planted.py has the slower two."""

import pytest

from chaos.tests.setups import setup
from chaos.tests.storage_bugs import BUGS
from redquake_chaos.explore.batches import batch_stories, run_batch

SLOW = {"transaction-logged-in-parts", "torn-tail-left-in-place"}
TXN_SINGLE = setup("txn-single")


def is_caught(batches):
    size = batch_stories(TXN_SINGLE)
    return any(run_batch(TXN_SINGLE, 1, number, size).failures for number in range(batches))


@pytest.mark.parametrize("bug", [name for name in BUGS if name not in SLOW])
def test_a_planted_bug_is_caught(bug):
    with BUGS[bug]():
        assert is_caught(batches=60)


def test_without_one_nothing_is_found():
    assert not is_caught(batches=1)
