"""The commands on streams."""

_TRIM = (
    "(MAXLEN ['='] count|MINID ['='] id|MAXLEN '~' count [LIMIT count]|MINID '~' id [LIMIT count])"
)

LINES = f"""
    XACK stream group pending_id...
    XADD stream {{[NOMKSTREAM] [{_TRIM}]}} new_id (value value)...
    XAUTOCLAIM stream group consumer idle_ms low_id {{[COUNT count] [JUSTID]}}
    XCLAIM stream group consumer idle_ms pending_id... {{[IDLE '1000000'|TIME '1000'] \
        [RETRYCOUNT small] [FORCE] [JUSTID] [LASTID id]}}
    XDEL stream id...
    XGROUP CREATE stream group (id|'$'|'0') {{[MKSTREAM] [ENTRIESREAD count]}}
    XGROUP CREATECONSUMER stream group consumer
    XGROUP DELCONSUMER stream group consumer
    XGROUP DESTROY stream group
    XGROUP HELP
    XGROUP SETID stream group (id|'$'|'0') [ENTRIESREAD count]
    XINFO CONSUMERS stream group
    XINFO GROUPS stream
    XINFO HELP
    XINFO STREAM stream [FULL [COUNT count]]
    XLEN stream
    XPENDING stream group [[IDLE idle_ms] low_id high_id count [consumer]]
    XRANGE stream low_id high_id [COUNT count]
    XREAD {{[COUNT small] [BLOCK timeout_ms]}} STREAMS streams_to_read
    XREADGROUP GROUP group consumer {{[COUNT small] [BLOCK timeout_ms] [NOACK]}} \
        STREAMS streams_to_consume
    XREVRANGE stream high_id low_id [COUNT count]
    XSETID stream (new_id|id) {{[ENTRIESADDED count] [MAXDELETEDID id]}}
    XTRIM stream {_TRIM}
"""
