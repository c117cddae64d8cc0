"""What sidecars are told when links are cut and healed."""

from unittest.mock import Mock, call

from redquake_worlds.docker.packet_filter import PacketFilter, apply_cuts


def test_only_the_receiver_of_a_cut_link_changes_and_only_once():
    a, b = (PacketFilter(Mock(), "ip t", [host]) for host in ("10.0.0.2", "10.0.0.3"))
    for cut in (("a", "b"), ("a", "b"), None):
        apply_cuts({"a": a, "b": b}, lambda *link, cut=cut: link == cut)
    assert a.shell.mock_calls == []
    assert b.shell.mock_calls == [
        call.begin("nft 'flush chain ip t cuts; add rule ip t cuts ip saddr 10.0.0.2 drop'"),
        call.finish(),
        call.begin("nft 'flush chain ip t cuts'"),
        call.finish(),
    ]
