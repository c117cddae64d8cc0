"""What clusters and proxies say of their shards, and what stories do."""

import pytest

from conformance.tests.stories import words
from redquake_conformance.oracle.compare import compare
from redquake_conformance.story.slot_steps import Migrate, SetSlot, SlotState, slot_step
from redquake_conformance.target.layout import Layout, Primary
from redquake_conformance.target.sharding import Sharding
from redquake_reference.wire import Error


@pytest.mark.parametrize(
    ("command", "meaning"),
    [
        ('CLUSTER SETSLOT 7 NODE "<id of node 2>"', SetSlot(7, SlotState.NODE, 2)),
        ("CLUSTER SETSLOT 16383 STABLE", SetSlot(16383, SlotState.STABLE)),
        ('MIGRATE "<host of node 1>" "<port of node 1>" k1 0 5000', Migrate(b"k1", 1)),
        ("CLUSTER SETSLOT 16384 STABLE", None),
        ("CLUSTER SETSLOT 7 NODE 0123abcd", None),
        ('MIGRATE "<host of node 1>" 1 k1 0 5000', None),
        ("MIGRATE 127.0.0.1 1 k1 0 5000", None),
    ],
)
def test_a_step_of_a_move_can_name_only_the_cluster_s_own_nodes(command, meaning):
    assert slot_step(words(command)) == meaning


def test_a_layout_knows_each_slot_s_owner():
    slots = [[10, 19, [None, 2, b"b"], [b"replica", 3, b"c"]], [0, 4, [b"far", 1, b"a"]]]
    layout = Layout.parse(slots, "near")
    far, near = Primary(b"a", ("far", 1)), Primary(b"b", ("near", 2))
    assert list(map(layout.owner, (0, 4, 5, 10, 19, 20))) == [far, far, None, near, near, None]


@pytest.mark.parametrize("slots", [[1], [[0, 1]], [[0, 16384, [b"a", 1]]], [[0, 1, [b"a", b"x"]]]])
def test_a_misshapen_layout_is_none(slots):
    assert Layout.parse(slots, "near") is None


@pytest.mark.parametrize(
    ("actual", "detail"),
    [
        ("MOVED 7 node:2", "is redirected to the wrong slot or node"),
        ("MOVED 8 node:1", "is redirected to the wrong slot or node"),
        ("MOVED", "is redirected to the wrong slot or node"),
        ("ASK 7 node:1", "fails with ASK for MOVED"),
        ("WRONGTYPE it was served", "lacks the MOVED error"),
    ],
)
def test_a_redirect_is_compared_whole(actual, detail):
    assert compare(Error("MOVED 7 node:1"), Error(actual), 2).detail == detail


@pytest.mark.parametrize(
    ("message", "is_refusal"),
    [
        ("CROSSSLOT Keys in request don't hash to the same slot", True),
        ("EXECABORT Transaction discarded because of: keys are on two shards", True),
        ("ERR keys too far apart: 'x' and 'y'", True),
        ("ERR syntax error", False),
        ("NOGROUP No such key 'slot' or consumer group 'g1'", False),
    ],
)
def test_a_refusal_is_told_from_the_error_of_a_command_that_ran(message, is_refusal):
    sharding = Sharding(Error("ERR keys too far apart: 'a' and 'b'"))
    assert sharding.is_refusal(Error(message)) == is_refusal


def test_keys_under_one_tag_are_together_unless_the_proxy_ignores_tags():
    assert Sharding().may_be_apart([b"k1", b"k2"])
    assert not Sharding().may_be_apart([b"k1{a}", b"k2{a}"])
    assert Sharding(honours_tags=False).may_be_apart([b"k1{a}", b"k2{a}"])
