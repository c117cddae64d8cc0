"""The search catches bugs planted in storage. benchmarks/storage_planted.py has the slower two."""

import pytest

from chaos.tests.setups import setup
from testkit.planted.storage_bugs import BUGS
from testkit.searching import first_failure

SLOW = {"transaction-logged-in-parts", "torn-tail-left-in-place"}
TXN_SINGLE = setup("txn-single")


@pytest.mark.parametrize("bug", [name for name in BUGS if name not in SLOW])
def test_a_planted_bug_is_caught(bug):
    with BUGS[bug]():
        assert first_failure(TXN_SINGLE, runs=3000)


def test_without_one_nothing_is_found():
    assert not first_failure(TXN_SINGLE, runs=50)
