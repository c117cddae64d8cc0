import pytest

from redquake_reference.engine.quirks.streams import StreamQuirk
from reference.tests.rivals import START_MS, ClockedJudge

MAX = 2**64 - 1


def filled(length, **options):
    judge = ClockedJudge(**options)
    judge.run_all(*(f"XADD s {ms} f v" for ms in range(1, length + 1)))
    return judge


def test_ids_only_grow(transcript):
    transcript(f"""
        XADD s 0-0 f v            -> -ERR The ID specified in XADD must be greater than 0-0
        XADD s NOMKSTREAM * f v   -> nil
        XADD s 1 f v odd          -> -ERR wrong number of arguments for 'xadd' command
        EXISTS s                  -> 0
        XADD s 0-* f v            -> "0-1"
        XADD s 5 f v              -> "5-0"
        XADD s 5-* f v            -> "5-1"
        XADD s 5-1 f v            -> -ERR The ID specified in XADD is equal or smaller...
        XADD s 4-* f v            -> -ERR The ID specified in XADD is equal or smaller...
        XADD s 6--1 f v           -> -ERR Invalid stream ID...
        XADD s {MAX + 1} f v      -> -ERR Invalid stream ID...
        XADD s +06-07 f v         -> "6-7"
        XADD s {MAX - 1}-{MAX} f v
        XADD s * f v              -> "{MAX}-0"
        XADD s {MAX}-{MAX} f v
        XADD s * f v              -> -ERR The stream has exhausted the last possible ID...
    """)


def test_ranges(transcript):
    transcript("""
        XRANGE s - + COUNT 0      -> []
        XADD s 1-0 a 1
        XADD s 1-1 b 2 b 3
        XADD s 2-0 c 4
        XRANGE s 1 1              -> [["1-0" ["a" "1"]] ["1-1" ["b" "2" "b" "3"]]]
        XRANGE s (1-0 (2-0        -> [["1-1" ["b" "2" "b" "3"]]]
        XREVRANGE s + - COUNT 1   -> [["2-0" ["c" "4"]]]
        XRANGE s + -              -> []
        XRANGE s - + COUNT -1     -> nil-array
        XRANGE s - (0-0           -> -ERR invalid end ID for the interval
        XRANGE s (- +             -> -ERR Invalid stream ID...
    """)


def test_trimming_and_deleting_leave_the_key(transcript):
    transcript("""
        XADD s 1 f v
        XADD s 2 f v
        XADD s 3 f v
        XADD s MAXLEN = 3 4 f v
        XTRIM s MAXLEN ~ 1        -> 0
        XTRIM s MINID 3           -> 1
        XTRIM s MAXLEN 1 LIMIT 1  -> -ERR syntax error, LIMIT cannot be used without the special...
        XTRIM s MAXLEN 1 MINID 1  -> -ERR syntax error, MAXLEN and MINID options...
        XTRIM s MAXLEN -1         -> -ERR The MAXLEN argument must be >= 0.
        XDEL s 3 bad              -> -ERR Invalid stream ID...
        XDEL s 3 3 9              -> 1
        XTRIM s MAXLEN ~ 0        -> 1
        XLEN s                    -> 0
        TYPE s                    -> +stream
    """)


def test_xsetid(transcript):
    transcript("""
        XSETID s 1                -> -ERR no such key
        XADD s 5 f v
        XSETID s 4                -> -ERR ... smaller than the target stream top item
        XSETID s 6 MAXDELETEDID 7 -> -ERR ... smaller than the provided max_deleted_entry_id
        XSETID s 6 ENTRIESADDED 0 -> -ERR The entries_added specified in XSETID is smaller...
        XSETID s 9 ENTRIESADDED 7 MAXDELETEDID 8 -> +OK
        XINFO STREAM s            -> [... "9-0" "max-deleted-entry-id" "8-0" "entries-added" 7 ...]
        XSETID s 6                -> +OK
    """)


def test_later_versions_keep_the_last_id_above_deleted_ones():
    judge = filled(2, quirks={StreamQuirk.XSETID_MINDS_DELETED_IDS})
    assert "max_deleted_entry_id" in judge.run_all("XDEL s 2", "XSETID s 1").message


@pytest.mark.parametrize(
    ("ahead_ms", "sequence", "allowed"),
    [(0, 6, True), (50, 0, True), (51, 0, False), (0, 5, False), (0, 7, False), (1, 1, False)],
)
def test_another_servers_id_is_the_first_free_one_near_the_clock(ahead_ms, sequence, allowed):
    judge = ClockedJudge(slack_ms=50)
    judge.run(f"XADD s {START_MS}-5 f v")
    assert judge.allows("XADD s * f v", b"%d-%d" % (START_MS + ahead_ms, sequence)) == allowed


@pytest.mark.parametrize(
    ("options", "removed", "allowed"),
    [("~ 2", 0, True), ("~ 2", 3, True), ("~ 2", 4, False), ("~ 2 LIMIT 1", 2, False)],
)
def test_approximate_trimming_may_stop_short(options, removed, allowed):
    judge = filled(5)
    assert judge.allows(f"XTRIM s MAXLEN {options}", removed) == allowed
    assert judge.run("XLEN s") == 5 - removed * allowed


def test_our_approximate_trimming_takes_whole_blocks():
    assert filled(250).run("XTRIM s MAXLEN ~ 20") == 200


def test_approximate_trimming_in_xadd_is_unknown_only_if_something_could_go():
    judge = filled(2)
    judge.run("XADD s MAXLEN ~ 3 3 f v")
    assert not judge.gave_up
    judge.run("XADD s MAXLEN ~ 3 4 f v")
    assert judge.gave_up
