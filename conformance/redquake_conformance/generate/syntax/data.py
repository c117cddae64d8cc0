"""The commands on keys, and on every type but streams."""

_LIFETIME = "EX seconds|PX milliseconds|EXAT unix_seconds|PXAT unix_milliseconds"
_CONDITION = "[NX|XX|GT|LT|XX GT|XX LT]"
_SIDE = "(LEFT|RIGHT)"
_SCAN = "{[MATCH pattern] [COUNT small]}"
_SORT = "[LIMIT index signed_count] [GET sort_pattern]... [ASC|DESC] [ALPHA]"
_COMBINE = "[WEIGHTS weights] [AGGREGATE (SUM|MIN|MAX)]"
_LIMIT = "[LIMIT index signed_count]"
_BY_SCORE = "(low_score high_score BYSCORE|high_score low_score BYSCORE REV)"
_BY_NAME = "(low_name high_name BYLEX|high_name low_name BYLEX REV)"
_WITH = "[WITHCOORD] [WITHDIST] [WITHHASH]"
_NEAREST = "[COUNT small [ANY]] [ASC|DESC]"
_GEO_STORE = "(STORE destination|STOREDIST destination)"
_AREA = "(FROMMEMBER member|FROMLONLAT place) (BYRADIUS radius|BYBOX box)"
_FIELD = "GET bit_field|SET bit_field field_value|INCRBY bit_field field_value"
_UNLIKE = "IFNE held_text|IFDEQ held_digest|IFDNE held_digest"
_PAIR = "destination text"
_FIELD_CONDITION = "[NX|XX|GT|LT|@(valkey 9.0) XX GT|@(valkey 9.0) XX LT]"
_RESTORE = "{[REPLACE] [IDLETIME small|FREQ small]}"

LINES = f"""
    APPEND string text
    DECR string
    DECRBY string integer
    DELEX string [IFEQ held_text|{_UNLIKE}]
    DELIFEQ string held_text
    DIGEST string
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
    MSETEX ('1' {_PAIR}|'2' {_PAIR} {_PAIR}|'3' {_PAIR} {_PAIR} {_PAIR}) \
        {{[NX|XX] [{_LIFETIME}|KEEPTTL]}}
    MSETNX (fresh text)... [destination text]
    PSETEX string milliseconds text
    SET (string|destination) text {{[NX|XX] [GET] [{_LIFETIME}|KEEPTTL]}}
    @(redis 8.4, valkey 8.1) SET string text {{(IFEQ held_text) [GET] [{_LIFETIME}|KEEPTTL]}}
    @(redis 8.4) SET string text {{({_UNLIKE}) [GET] [{_LIFETIME}|KEEPTTL]}}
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
    SORT sortable {{[BY sort_pattern] {_SORT} [STORE destination]}}
    SORT sortable {{(BY 'nosort') {_SORT} [STORE destination]}}
    SORT_RO sortable {{[BY sort_pattern] {_SORT}}}
    TOUCH key...
    TTL key
    TYPE key
    UNLINK key...
    WAIT '0' small
    WAITAOF '0' '0' small

    DBSIZE
    FLUSHALL [ASYNC|SYNC]
    FLUSHDB [ASYNC|SYNC]
    SWAPDB database database

    HDEL hash member...
    HEXISTS hash member
    HEXPIRE hash seconds {_FIELD_CONDITION} FIELDS counted_fields
    HEXPIREAT hash unix_seconds {_FIELD_CONDITION} FIELDS counted_fields
    HEXPIRETIME hash FIELDS counted_fields
    HGET hash member
    HGETALL hash
    HGETDEL hash FIELDS counted_fields
    HGETEX hash [{_LIFETIME}|PERSIST] FIELDS counted_fields
    HINCRBY hash member integer
    HINCRBYFLOAT hash member float
    HKEYS hash
    HLEN hash
    HMGET hash member...
    HMSET hash (member value)...
    HPERSIST hash FIELDS counted_fields
    HPEXPIRE hash milliseconds {_FIELD_CONDITION} FIELDS counted_fields
    HPEXPIREAT hash unix_milliseconds {_FIELD_CONDITION} FIELDS counted_fields
    HPEXPIRETIME hash FIELDS counted_fields
    HPTTL hash FIELDS counted_fields
    HRANDFIELD hash [signed_count [WITHVALUES]]
    HSCAN hash '0' {_SCAN} [@(redis 7.4, valkey 8.0) NOVALUES]
    HSET hash (member value)...
    HSETEX hash {{[@(valkey 9.1) NX|@(valkey 9.1) XX] [FNX|FXX] [{_LIFETIME}|KEEPTTL]}} \
        FIELDS counted_field_values
    HSETNX hash member value
    HSTRLEN hash member
    HTTL hash FIELDS counted_fields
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
    ZRANK zset member [@(7.2) WITHSCORE]
    ZREM zset member...
    ZREMRANGEBYLEX zset low_name high_name
    ZREMRANGEBYRANK zset index index
    ZREMRANGEBYSCORE zset low_score high_score
    ZREVRANGE zset index index [WITHSCORES]
    ZREVRANGEBYLEX zset high_name low_name {_LIMIT}
    ZREVRANGEBYSCORE zset high_score low_score {{[WITHSCORES] {_LIMIT}}}
    ZREVRANK zset member [@(7.2) WITHSCORE]
    ZSCAN zset '0' {_SCAN} [@(valkey 8.0) NOSCORES]
    ZSCORE zset member
    ZUNION counted_scored {{{_COMBINE} [WITHSCORES]}}
    ZUNIONSTORE destination sources counted_scored {{{_COMBINE}}}

    BITCOUNT string [index index [BYTE]|bit_index bit_index BIT]
    BITFIELD string ([OVERFLOW (WRAP|SAT|FAIL)] ({_FIELD}))...
    BITFIELD_RO string (GET bit_field)...
    BITOP (AND|OR|XOR) destination string...
    BITOP NOT destination string
    @(redis 8.2) BITOP (DIFF|DIFF1|ANDOR|ONE) destination string string...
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
    @(valkey 9.0) GEOSEARCH zset {{(BYPOLYGON polygon) {_NEAREST} {_WITH}}}
    GEOSEARCHSTORE destination sources zset {{{_AREA} {_NEAREST} [STOREDIST]}}
    @(valkey 9.0) GEOSEARCHSTORE destination sources zset \
        {{(BYPOLYGON polygon) {_NEAREST} [STOREDIST]}}
"""
