"""Every command that conformance sends, in the notation of `grammar`."""

from collections import defaultdict

from redquake_conformance.generators.grammar import Syntax

_LIFETIME = "EX seconds|PX milliseconds|EXAT unix_seconds|PXAT unix_milliseconds"
_CONDITION = "[NX|XX|GT|LT|XX GT|XX LT]"
_SIDE = "(LEFT|RIGHT)"
_SCAN = "{[MATCH pattern] [COUNT small]}"
_SORT = "[BY sort_pattern] [LIMIT index signed_count] [GET sort_pattern]... [ASC|DESC] [ALPHA]"
_COMBINE = "[WEIGHTS weights] [AGGREGATE (SUM|MIN|MAX)]"
_LIMIT = "[LIMIT index signed_count]"
_BY_SCORE = "(low_score high_score BYSCORE|high_score low_score BYSCORE REV)"
_BY_NAME = "(low_name high_name BYLEX|high_name low_name BYLEX REV)"
_WITH = "[WITHCOORD] [WITHDIST] [WITHHASH]"
_NEAREST = "[COUNT small [ANY]] [ASC|DESC]"
_GEO_STORE = "(STORE destination|STOREDIST destination)"
_AREA = "(FROMMEMBER member|FROMLONLAT place) (BYRADIUS radius|BYBOX box)"
_TRIM = (
    "(MAXLEN ['='] count|MINID ['='] id|MAXLEN '~' count [LIMIT count]|MINID '~' id [LIMIT count])"
)
_FIELD = "GET bit_field|SET bit_field field_value|INCRBY bit_field field_value"
_RESTORE = "{[REPLACE] [IDLETIME small|FREQ small]}"

_LINES = f"""
    APPEND string text
    DECR string
    DECRBY string integer
    GET string
    GETDEL string
    GETEX string [{_LIFETIME}|PERSIST]
    GETRANGE string index index
    GETSET string text
    INCR string
    INCRBY string integer
    INCRBYFLOAT string float
    LCS string string [LEN]
    LCS string string {{IDX [MINMATCHLEN small] [WITHMATCHLEN]}}
    MGET key...
    MSET (destination text)...
    MSETNX (fresh text)... [destination text]
    PSETEX string milliseconds text
    SET (string|destination) text {{[NX|XX] [GET] [{_LIFETIME}|KEEPTTL]}}
    SETEX string seconds text
    SETNX destination text
    SETRANGE string offset text
    STRLEN string
    SUBSTR string index index

    COPY key destination {{[DB database] [REPLACE]}}
    DEL key...
    DUMP key
    EXISTS key...
    EXPIRE key seconds {_CONDITION}
    EXPIREAT key unix_seconds {_CONDITION}
    EXPIRETIME key
    KEYS key_pattern
    MOVE key database
    OBJECT ENCODING key
    OBJECT FREQ key
    OBJECT HELP
    OBJECT IDLETIME key
    OBJECT REFCOUNT key
    PERSIST key
    PEXPIRE key milliseconds {_CONDITION}
    PEXPIREAT key unix_milliseconds {_CONDITION}
    PEXPIRETIME key
    PTTL key
    RANDOMKEY
    RENAME key destination
    RENAMENX key destination
    RESTORE destination ('0'|milliseconds) payload {_RESTORE}
    RESTORE destination unix_milliseconds payload ABSTTL {_RESTORE}
    SCAN '0' MATCH key_pattern {{[COUNT small] [TYPE type_name]}}
    SCAN '0' {{[COUNT small] [TYPE type_name]}}
    SORT sortable {{{_SORT} [STORE destination]}}
    SORT_RO sortable {{{_SORT}}}
    TOUCH key...
    TTL key
    TYPE key
    UNLINK key...
    WAIT '0' small

    DBSIZE
    FLUSHALL [ASYNC|SYNC]
    FLUSHDB [ASYNC|SYNC]
    SWAPDB database database

    HDEL hash member...
    HEXISTS hash member
    HGET hash member
    HGETALL hash
    HINCRBY hash member integer
    HINCRBYFLOAT hash member float
    HKEYS hash
    HLEN hash
    HMGET hash member...
    HMSET hash (member value)...
    HRANDFIELD hash [signed_count [WITHVALUES]]
    HSCAN hash '0' {_SCAN}
    HSET hash (member value)...
    HSETNX hash member value
    HSTRLEN hash member
    HVALS hash

    BLMOVE list list {_SIDE} {_SIDE} timeout
    BLMPOP timeout counted_list {_SIDE} [COUNT count]
    BLPOP list... timeout
    BRPOP list... timeout
    BRPOPLPUSH list list timeout
    LINDEX list index
    LINSERT list (BEFORE|AFTER) member value
    LLEN list
    LMOVE list list {_SIDE} {_SIDE}
    LMPOP counted_list {_SIDE} [COUNT count]
    LPOP list [count]
    LPOS list member {{[RANK signed_count] [COUNT count] [MAXLEN count]}}
    LPUSH list value...
    LPUSHX list value...
    LRANGE list index index
    LREM list signed_count member
    LSET list index value
    LTRIM list index index
    RPOP list [count]
    RPOPLPUSH list list
    RPUSH list value...
    RPUSHX list value...

    SADD set member...
    SCARD set
    SDIFF set...
    SDIFFSTORE destination set...
    SINTER set...
    SINTERCARD counted_set [LIMIT count]
    SINTERSTORE destination set...
    SISMEMBER set member
    SMEMBERS set
    SMISMEMBER set member...
    SMOVE set set member
    SPOP set [count]
    SRANDMEMBER set [signed_count]
    SREM set member...
    SSCAN set '0' {_SCAN}
    SUNION set...
    SUNIONSTORE destination set...

    BZMPOP timeout counted_zset (MIN|MAX) [COUNT count]
    BZPOPMAX zset... timeout
    BZPOPMIN zset... timeout
    ZADD zset {{[NX|XX|GT|LT|XX GT|XX LT] [CH]}} (score member)...
    ZADD zset {{[NX|XX|GT|LT|XX GT|XX LT] [CH] INCR}} score member
    ZCARD zset
    ZCOUNT zset low_score high_score
    ZDIFF counted_scored [WITHSCORES]
    ZDIFFSTORE destination counted_scored
    ZINCRBY zset score member
    ZINTER counted_scored {{{_COMBINE} [WITHSCORES]}}
    ZINTERCARD counted_scored [LIMIT count]
    ZINTERSTORE destination sources counted_scored {{{_COMBINE}}}
    ZLEXCOUNT zset low_name high_name
    ZMPOP counted_zset (MIN|MAX) [COUNT count]
    ZMSCORE zset member...
    ZPOPMAX zset [count]
    ZPOPMIN zset [count]
    ZRANDMEMBER zset [signed_count [WITHSCORES]]
    ZRANGE zset index index {{[REV] [WITHSCORES]}}
    ZRANGE zset {_BY_SCORE} {{{_LIMIT} [WITHSCORES]}}
    ZRANGE zset {_BY_NAME} {_LIMIT}
    ZRANGEBYLEX zset low_name high_name {_LIMIT}
    ZRANGEBYSCORE zset low_score high_score {{[WITHSCORES] {_LIMIT}}}
    ZRANGESTORE destination sources zset index index [REV]
    ZRANGESTORE destination sources zset ({_BY_SCORE}|{_BY_NAME}) {_LIMIT}
    ZRANK zset member
    ZREM zset member...
    ZREMRANGEBYLEX zset low_name high_name
    ZREMRANGEBYRANK zset index index
    ZREMRANGEBYSCORE zset low_score high_score
    ZREVRANGE zset index index [WITHSCORES]
    ZREVRANGEBYLEX zset high_name low_name {_LIMIT}
    ZREVRANGEBYSCORE zset high_score low_score {{[WITHSCORES] {_LIMIT}}}
    ZREVRANK zset member
    ZSCAN zset '0' {_SCAN}
    ZSCORE zset member
    ZUNION counted_scored {{{_COMBINE} [WITHSCORES]}}
    ZUNIONSTORE destination sources counted_scored {{{_COMBINE}}}

    BITCOUNT string [index index [BYTE]|bit_index bit_index BIT]
    BITFIELD string ([OVERFLOW (WRAP|SAT|FAIL)] ({_FIELD}))...
    BITFIELD_RO string (GET bit_field)...
    BITOP (AND|OR|XOR) destination string...
    BITOP NOT destination string
    BITPOS string bit [index [index [BYTE]]|bit_index bit_index BIT]
    GETBIT string bit_offset
    SETBIT string bit_offset bit

    PFADD sketch [value...]
    PFCOUNT sketch...
    PFMERGE sketch [sketch...]

    GEOADD zset {{[NX|XX] [CH]}} (place member)...
    GEODIST zset member member [M|KM|FT|MI]
    GEOHASH zset member...
    GEOPOS zset member...
    GEORADIUS zset place radius {{{_WITH} {_NEAREST}}}
    GEORADIUS zset place radius {{{_NEAREST} {_GEO_STORE}}}
    GEORADIUS_RO zset place radius {{{_WITH} {_NEAREST}}}
    GEORADIUSBYMEMBER zset member radius {{{_WITH} {_NEAREST}}}
    GEORADIUSBYMEMBER zset member radius {{{_NEAREST} {_GEO_STORE}}}
    GEORADIUSBYMEMBER_RO zset member radius {{{_WITH} {_NEAREST}}}
    GEOSEARCH zset {{{_AREA} {_NEAREST} {_WITH}}}
    GEOSEARCHSTORE destination sources zset {{{_AREA} {_NEAREST} [STOREDIST]}}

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

    PSUBSCRIBE channel_pattern...
    PUBLISH channel value
    PUBSUB CHANNELS [channel_pattern]
    PUBSUB HELP
    PUBSUB NUMPAT
    PUBSUB NUMSUB [channel...]
    PUBSUB SHARDCHANNELS [channel_pattern]
    PUBSUB SHARDNUMSUB [channel...]
    PUNSUBSCRIBE [channel_pattern...]
    SPUBLISH channel value
    SSUBSCRIBE channel...
    SUBSCRIBE channel...
    SUNSUBSCRIBE [channel...]
    UNSUBSCRIBE [channel...]

    DISCARD
    EXEC
    MULTI
    UNWATCH
    WATCH key...

    AUTH ['default'] value
    CLIENT CACHING (YES|NO)
    CLIENT GETNAME
    CLIENT GETREDIR
    CLIENT HELP
    CLIENT ID
    CLIENT INFO
    CLIENT KILL ID '999999999999' {{[TYPE (NORMAL|MASTER|SLAVE|REPLICA|PUBSUB)] [USER 'default'] \
        [ADDR '127.0.0.1:1'] [LADDR '127.0.0.1:1'] [SKIPME (YES|NO)]}}
    CLIENT LIST [TYPE (NORMAL|MASTER|REPLICA|PUBSUB)|ID '999999999999']
    CLIENT NO-EVICT (ON|OFF)
    CLIENT PAUSE '0' [WRITE|ALL]
    CLIENT REPLY (ON|OFF|SKIP)
    CLIENT SETNAME client_name
    CLIENT TRACKING (ON|OFF) {{[REDIRECT '999999999999'] [BCAST [PREFIX 'k1']] \
        [OPTIN|OPTOUT] [NOLOOP]}}
    CLIENT TRACKINGINFO
    CLIENT UNBLOCK '999999999999' [TIMEOUT|ERROR]
    CLIENT UNPAUSE
    ECHO text
    HELLO [<resp2|resp3> {{[AUTH 'default' value] [SETNAME client_name]}}]
    PING [text]
    QUIT
    RESET
    SELECT database

    EVAL script
    EVAL <keyless_script>
    EVAL_RO script
    EVALSHA hashed_script
    EVALSHA_RO hashed_script
    SCRIPT DEBUG NO
    SCRIPT EXISTS script_hash...
    SCRIPT FLUSH [ASYNC|SYNC]
    SCRIPT HELP
    SCRIPT KILL
    SCRIPT LOAD script_body

    BF.ADD filter value
    BF.EXISTS filter value
    BF.MADD filter value...
    BF.MEXISTS filter value...
    BF.RESERVE fresh '0.0001' '100' [EXPANSION small|NONSCALING]
    CL.THROTTLE fresh small '1' '3600' [small]
"""

SYNTAXES = [Syntax(line.strip()) for line in _LINES.splitlines() if line.strip()]


def _keywords() -> dict[str, list[bytes]]:
    found: defaultdict[str, dict[bytes, None]] = defaultdict(dict)
    for syntax in SYNTAXES:
        found[syntax.name].update(
            (word.encode(), None) for word in syntax.options if not word.islower()
        )
    return {name: list(words) for name, words in found.items()}


KEYWORDS = _keywords()  # of each command, in the order of its syntax
# Those that a command's first and plainest form has, which are not worth naming in a finding.
PLAIN_KEYWORDS = {syntax.name: syntax.plain_options for syntax in reversed(SYNTAXES)}
