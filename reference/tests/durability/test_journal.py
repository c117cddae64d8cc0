import errno
from random import Random

import pytest

from redquake_core.errors import UsageError
from redquake_reference.storage import DamageError, Journal, RealDisk
from redquake_worlds.sim.disk import SimDisk

RECORDS = [b"base", b"first" * 9, b"second" * 9, b"third" * 9]


def written(*, synced=True, sealed=False):
    disk = SimDisk()
    journal = Journal(disk, "j", 1)
    journal.replace(RECORDS[:1])
    ends = [journal.size_bytes]
    for record in RECORDS[1:]:
        journal.append(record)
        ends.append(journal.size_bytes)
        if synced:
            journal.sync()
    if sealed:
        journal.seal()
    return disk.read("j"), ends


def holding(data, version=1):
    disk = SimDisk()
    disk.append("j", bytes(data))
    return disk, Journal(disk, "j", version)


@pytest.mark.parametrize("filling", [b"", b"\0", b"?"])
def test_a_tail_torn_at_any_byte_is_dropped_and_the_file_goes_on(filling, caplog):
    data, ends = written()
    for size in range(ends[0], len(data)):
        disk, journal = holding(data[:size] + filling * (len(data) - size))
        kept = RECORDS[: sum(end <= size for end in ends)]
        assert journal.read() == kept
        journal.resume()
        journal.append(b"next")
        assert Journal(disk, "j", 1).read() == [*kept, b"next"]
    assert "Dropped a torn tail of" in caplog.text


@pytest.mark.parametrize("synced", [True, False])
@pytest.mark.parametrize("sealed", [True, False])
def test_any_changed_byte_before_the_tail_is_refused(synced, sealed):
    data, ends = written(synced=synced, sealed=sealed)
    for at in range(ends[-1] if sealed else ends[-2]):
        harmed = bytearray(data)
        harmed[at] ^= 1
        with pytest.raises(DamageError, match=r"^j .*nothing was changed"):
            holding(harmed)[1].read()


def test_a_file_cut_inside_its_base_is_refused():
    data, ends = written()
    for size in range(ends[0]):
        with pytest.raises(DamageError):
            holding(data[:size])[1].read()


def test_a_hole_is_a_tear_only_where_nothing_was_synced():
    def with_hole(data, ends):
        return holding(data[: ends[1]] + bytes(40) + data[ends[1] + 40 :])[1]

    assert with_hole(*written(synced=False)).read() == RECORDS[:2]
    with pytest.raises(DamageError):
        with_hole(*written(synced=True)).read()


def test_a_journal_stored_in_a_torn_record_is_not_taken_for_later_records():
    disk, journal = holding(written()[0])
    journal.read()
    journal.resume()
    at = journal.size_bytes
    journal.append(written()[0])
    data = disk.read("j")
    assert holding(data[:at] + bytes(8) + data[at + 8 :])[1].read() == RECORDS


def test_an_earlier_format_is_read():
    assert holding(written()[0], version=2)[1].read() == RECORDS


def test_a_later_format_is_named():
    with pytest.raises(DamageError, match="j has format 1, and this release reads up to 0"):
        holding(written()[0], version=0)[1].read()


def test_what_was_read_after_a_crash_outlives_a_power_loss():
    disk, journal = holding(written()[0])
    journal.read()
    journal.resume()
    for seed in range(10):
        assert Journal(disk.after_power_loss(Random(seed)), "j", 1).read() == RECORDS


def test_no_sync_is_trusted_after_one_has_failed():
    def fail():
        raise OSError(errno.EIO, "I/O error")

    disk = SimDisk()
    journal = Journal(disk, "j", 1)
    journal.resume()
    journal.append(b"x")
    for disk.before_sync in (fail, lambda: None):
        with pytest.raises(OSError, match="I/O error"):
            journal.sync()


def test_a_real_folder_is_made_locked_and_private(tmp_path):
    folder = tmp_path / "new" / "data"
    disk = RealDisk(folder)
    journal = Journal(disk, "j", 1)
    for record in RECORDS:
        journal.replace([record])
        journal.append(b"after")
    with pytest.raises(UsageError, match="another server is using"):
        RealDisk(folder)
    disk.close()
    disk = RealDisk(folder)
    assert Journal(disk, "j", 1).read() == [RECORDS[-1], b"after"]
    disk.close()
    assert [(path.name, path.stat().st_mode & 0o77) for path in folder.iterdir()] == [("j", 0)]
