"""The commands of pub/sub, transactions and connections."""

_TYPE = "(NORMAL|MASTER|SLAVE|REPLICA|PUBSUB|@(valkey 8.0) PRIMARY)"
_FILTERS = "[USER 'default'] [ADDR '127.0.0.1:1'] [LADDR '127.0.0.1:1'] [SKIPME (YES|NO)]"
_NEWER_FILTERS = (
    "((NAME|NOT-NAME|LIB-NAME|NOT-LIB-NAME|LIB-VER|NOT-LIB-VER) client_name|IDLE small"
    "|(DB|NOT-DB) database|(FLAGS|NOT-FLAGS) 'bx'|(CAPA|NOT-CAPA) 'r'|(IP|NOT-IP) '127.0.0.9'"
    f"|NOT-ID '999999999998'|NOT-TYPE {_TYPE}|NOT-USER 'default'"
    "|(NOT-ADDR|NOT-LADDR) '127.0.0.1:1')"
)

LINES = f"""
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
    CLIENT CAPA client_name...
    CLIENT GETNAME
    CLIENT GETREDIR
    CLIENT HELP
    CLIENT ID
    CLIENT IMPORT-SOURCE (OFF|ON)
    CLIENT INFO
    CLIENT KILL ID '999999999999' {{[TYPE {_TYPE}] {_FILTERS} \
        [@(redis 7.4, valkey 8.0) MAXAGE small] [@(valkey 9.0) {_NEWER_FILTERS}]}}
    CLIENT LIST [TYPE (NORMAL|MASTER|REPLICA|PUBSUB)|ID '999999999999']
    @(valkey 8.1) CLIENT LIST {{[TYPE {_TYPE}] {_FILTERS} [MAXAGE small] \
        [@(valkey 9.0) {_NEWER_FILTERS}]}}
    CLIENT NO-EVICT (ON|OFF)
    CLIENT NO-TOUCH (ON|OFF)
    CLIENT PAUSE '0' [WRITE|ALL]
    CLIENT REPLY (ON|OFF|SKIP)
    CLIENT SETINFO (LIB-NAME|LIB-VER) client_name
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
"""
