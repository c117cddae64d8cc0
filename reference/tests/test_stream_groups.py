def test_groups_and_consumers_come_and_go(transcript):
    transcript("""
        XGROUP CREATE s g $                 -> -ERR The XGROUP subcommand requires the key to...
        XGROUP CREATE s g bad MKSTREAM      -> -ERR Invalid stream ID...
        EXISTS s                            -> 0
        XGROUP CREATE s g $ MKSTREAM        -> +OK
        XGROUP CREATE s g 0                 -> -BUSYGROUP Consumer Group name already exists
        XGROUP SETID s h 0                  -> -NOGROUP No such consumer group 'h' for key name 's'
        XGROUP SETID s g 0 ENTRIESREAD -2   -> -ERR value for ENTRIESREAD must be positive or -1
        XGROUP SETID s g 0 MKSTREAM         -> -ERR unknown subcommand or wrong number...
        XGROUP CREATECONSUMER s g x         -> 1
        XGROUP CREATECONSUMER s g x         -> 0
        XADD s 1 f v
        XREADGROUP GROUP g x STREAMS s >
        XGROUP DELCONSUMER s g x            -> 1
        XPENDING s g                        -> [0 nil nil nil-array]
        XGROUP DESTROY s g                  -> 1
        XGROUP DESTROY s g                  -> 0
        XGROUP HELP                         -> [+...CREATECONSUMER...]
    """)


def test_only_entries_break_a_watch(transcript):
    transcript("""
        XADD s 1 f v
        WATCH s
        XGROUP CREATE s g 0
        XREADGROUP GROUP g x STREAMS s >
        XCLAIM s g y 0 1
        XACK s g 1
        XSETID s 5
        XDEL s 2
        MULTI
        EXEC                      -> []
        WATCH s
        XDEL s 1
        MULTI
        EXEC                      -> nil-array
    """)


def test_a_copy_shares_nothing(transcript):
    transcript("""
        XADD s 1 f v
        XGROUP CREATE s g 0
        XREADGROUP GROUP g x STREAMS s >
        COPY s t
        XACK s g 1                -> 1
        XPENDING t g              -> [1 "1-0" "1-0" [["x" "1"]]]
    """)
