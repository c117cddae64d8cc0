"""Folders that earlier releases wrote. Never write them again: add new ones beside them."""

import shutil
from contextlib import closing

import redis

from redquake_core.host import RealHost
from redquake_reference.sentinel import Sentinel
from redquake_reference.storage import RealDisk
from tests.serving import KEPT_FOLDERS


def test_a_server_folder_of_format_1(start_bundled, tmp_path):
    folder = shutil.copytree(KEPT_FOLDERS / "server", tmp_path / "data")
    port = start_bundled("--dir", folder)
    with redis.Redis("127.0.0.1", port, decode_responses=True, protocol=2) as data:
        assert data.mget("string", "float", "bits", "expired") == ["value", "0.5", "\0@", None]
        assert data.pexpiretime("volatile") == 9_000_000_000_000
        assert data.lrange("list", 0, -1) == ["a", "b", "c"]
        assert (data.hgetall("hash"), data.smembers("set")) == ({"f": "1"}, {"a"})
        assert data.zrange("zset", 0, -1, withscores=True) == [("b", float("-inf")), ("a", 1.5)]
        assert (data.pfadd("sketch", "a", "d"), data.pfcount("sketch")) == (0, 4)
        assert data.execute_command("BF.MEXISTS", "bloom", "x", "y", "z") == [1, 1, 0]
        pending = data.xpending_range("stream", "group", "-", "+", 9)
        assert [(each["message_id"], each["consumer"]) for each in pending] == [
            ("1-1", "alice"),
            ("2-1", "bob"),
        ]
    with redis.Redis("127.0.0.1", port, db=7) as other:
        assert other.get("other") == b"databases"


def test_a_sentinel_folder_of_format_1(tmp_path):
    folder = shutil.copytree(KEPT_FOLDERS / "sentinel", tmp_path / "data")
    with closing(RealDisk(folder)) as disk:
        sentinel = Sentinel(RealHost(), (), disk=disk)
    (service,) = sentinel.first_services
    assert (sentinel.epoch, service.epoch, service.vote_epoch) == (1, 1, 1)
    assert (service.voted_for, service.tuning) == (sentinel.id, {"quorum": 3})
    assert ("p", 7000) in service.replicas
    assert service.sentinels == (("s2", 7000), ("s3", 7000))
