from redquake_reference.engine.quirks.streams import StreamQuirk
from reference.tests.rivals import ClockedJudge


def test_outline_and_full(transcript):
    transcript("""
        XINFO STREAM s            -> -ERR no such key
        XGROUP CREATE s g 0 MKSTREAM
        XINFO STREAM s            -> ["length" 0 ... "groups" 1 "first-entry" nil "last-entry" nil]
        XADD s 1 a 1
        XADD s 2 b 2
        XREADGROUP GROUP g x STREAMS s >
        XINFO STREAM s            -> [... "recorded-first-entry-id" "1-0" ... ["2-0" ["b" "2"]]]
        XINFO STREAM s FULL COUNT 1 -> [... "entries" [["1-0" ["a" "1"]]] "groups" [["name" "g" ...
        XINFO STREAM s FULL COUNT 1 -> ... "pel-count" 2 "pending" [["1-0" "x" ... 1]] ...
        XINFO STREAM s FULL COUNT -> -ERR unknown subcommand or wrong number of arguments...
        XINFO CONSUMERS s g       -> [["name" "x" "pending" 2 "idle" ...]]
        HELLO 3
        XINFO CONSUMERS s g       -> [{"name" "x" ...}]
    """)


def test_lag_is_unknown_while_a_deleted_entry_lies_ahead(transcript):
    transcript("""
        XADD s 1 f v
        XADD s 2 f v
        XADD s 3 f v
        XADD s 4 f v
        XGROUP CREATE s g 0
        XINFO GROUPS s            -> [[... "entries-read" nil "lag" 4]]
        XREADGROUP GROUP g x COUNT 1 STREAMS s >
        XINFO GROUPS s            -> [[... "entries-read" 1 "lag" 3]]
        XDEL s 3
        XINFO GROUPS s            -> [[... "entries-read" 1 "lag" nil]]
        XREADGROUP GROUP g x COUNT 1 STREAMS s >
        XINFO GROUPS s            -> [[... "entries-read" nil "lag" nil]]
        XREADGROUP GROUP g x STREAMS s >
        XINFO GROUPS s            -> [[... "entries-read" 4 "lag" 0]]
        XGROUP SETID s g 4 ENTRIESREAD 3
        XINFO GROUPS s            -> [[... "entries-read" 3 "lag" 1]]
    """)


def test_later_versions_tell_being_seen_from_being_active():
    judge = ClockedJudge(quirks={StreamQuirk.CONSUMERS_HAVE_ACTIVE_TIME})
    read = "XREADGROUP GROUP g x STREAMS s >"
    row = [b"name", b"x", b"pending"]
    judge.run_all("XGROUP CREATE s g 0 MKSTREAM", read)
    assert judge.allows("XINFO CONSUMERS s g", [[*row, 0, b"idle", 0, b"inactive", -1]])
    judge.run_all("XADD s 1 f v", read)
    judge.now_ms += 70
    judge.run(read)
    assert judge.allows("XINFO CONSUMERS s g", [[*row, 1, b"idle", 0, b"inactive", 70]])
