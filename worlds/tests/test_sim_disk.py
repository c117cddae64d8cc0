from random import Random

import pytest

from redquake_worlds.sim.disk import SimDisk


def contents(disk):
    return {name: disk.read(name) for name in disk.names()}


def fates(disk):
    return {tuple(contents(disk.after_power_loss(Random(seed))).items()) for seed in range(200)}


@pytest.fixture
def disk():
    disk = SimDisk()
    disk.append("log", b"ab")
    disk.sync("log")
    disk.sync_folder()
    return disk


def test_what_was_synced_outlasts_a_power_loss(disk):
    assert fates(disk) == {(("log", b"ab"),)}


def test_the_rest_vanishes_or_tears(disk):
    disk.append("log", b"cd")
    kept = {content for ((_, content),) in fates(disk)}
    assert kept == {b"ab", b"abc", b"abcd", b"ab\0\0", b"abc\0"}


def test_names_change_in_order_and_are_safe_only_once_the_folder_is_synced(disk):
    disk.append("new", b"x")
    disk.sync("new")
    disk.rename("new", "log")
    assert fates(disk) == {(("log", b"ab"),), (("log", b"ab"), ("new", b"x")), (("log", b"x"),)}
    disk.sync_folder()
    assert fates(disk) == {(("log", b"x"),)}


def test_a_truncation_can_be_undone_until_it_is_synced(disk):
    disk.truncate("log", 1)
    assert fates(disk) == {(("log", b"ab"),), (("log", b"a"),)}
    disk.sync("log")
    assert fates(disk) == {(("log", b"a"),)}


def test_a_crash_keeps_all_but_syncs_nothing_and_the_dead_write_elsewhere(disk):
    disk.append("log", b"c")
    restarted = disk.after_crash()
    disk.append("log", b"late")
    assert contents(restarted) == {"log": b"abc"}
    assert (("log", b"ab"),) in fates(restarted)


def test_a_missing_file_is_an_os_error(disk):
    with pytest.raises(FileNotFoundError):
        disk.read("other")
