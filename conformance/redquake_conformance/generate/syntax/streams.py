"""The commands on streams."""

_TRIM = (
    "(MAXLEN ['='] count|MINID ['='] id|MAXLEN '~' count [LIMIT count]|MINID '~' id [LIMIT count])"
)

_POLICY = "[@(redis 8.2) KEEPREF|@(redis 8.2) DELREF|@(redis 8.2) ACKED]"
_ORIGIN = "(IDMP producer message_id|IDMPAUTO producer)"

LINES = f"""
    XACK stream group pending_id...
    XACKDEL stream group {{{_POLICY} (IDS counted_ids)}}
    XADD stream {{[NOMKSTREAM] {_POLICY} [{_TRIM}]}} new_id (value value)...
    @(redis 8.6) XADD stream {{[NOMKSTREAM] {_POLICY} {_ORIGIN} [{_TRIM}]}} auto_id similar_fields
    XAUTOCLAIM stream group consumer idle_ms low_id {{[COUNT count] [JUSTID]}}
    XCFGSET stream {{[IDMP-DURATION idmp_duration] [IDMP-MAXSIZE idmp_size]}}
    XCLAIM stream group consumer idle_ms pending_id... {{[IDLE '1000000'|TIME '1000'] \
        [RETRYCOUNT small] [FORCE] [JUSTID] [LASTID id]}}
    XDEL stream id...
    XDELEX stream {{{_POLICY} (IDS counted_ids)}}
    XGROUP CREATE stream group (id|'$'|'0') {{[MKSTREAM] [ENTRIESREAD count]}}
    XGROUP CREATECONSUMER stream group consumer
    XGROUP DELCONSUMER stream group consumer
    XGROUP DESTROY stream group
    XGROUP HELP
    XGROUP SETID stream group (id|'$'|'0') [ENTRIESREAD count]
    XIDMPRECORD stream producer message_id id
    XINFO CONSUMERS stream group
    XINFO GROUPS stream
    XINFO HELP
    XINFO STREAM stream [FULL [COUNT count]]
    XLEN stream
    XPENDING stream group [[IDLE idle_ms] low_id high_id count [consumer]]
    XRANGE stream low_id high_id [COUNT count]
    XREAD {{[COUNT small] [BLOCK timeout_ms]}} STREAMS streams_to_read
    XREADGROUP GROUP group consumer {{[COUNT small] [BLOCK timeout_ms] [NOACK] \
        [@(redis 8.4) CLAIM idle_ms]}} STREAMS streams_to_consume
    XREVRANGE stream high_id low_id [COUNT count]
    XSETID stream (new_id|id) {{[ENTRIESADDED count] [MAXDELETEDID id]}}
    XTRIM stream {{{_TRIM} {_POLICY}}}
"""
