"""The commands of pub/sub, transactions and connections."""

LINES = """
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
    CLIENT KILL ID '999999999999' {[TYPE (NORMAL|MASTER|SLAVE|REPLICA|PUBSUB)] [USER 'default'] \
        [ADDR '127.0.0.1:1'] [LADDR '127.0.0.1:1'] [SKIPME (YES|NO)]}
    CLIENT LIST [TYPE (NORMAL|MASTER|REPLICA|PUBSUB)|ID '999999999999']
    CLIENT NO-EVICT (ON|OFF)
    CLIENT PAUSE '0' [WRITE|ALL]
    CLIENT REPLY (ON|OFF|SKIP)
    CLIENT SETNAME client_name
    CLIENT TRACKING (ON|OFF) {[REDIRECT '999999999999'] [BCAST [PREFIX 'k1']] \
        [OPTIN|OPTOUT] [NOLOOP]}
    CLIENT TRACKINGINFO
    CLIENT UNBLOCK '999999999999' [TIMEOUT|ERROR]
    CLIENT UNPAUSE
    ECHO text
    HELLO [<resp2|resp3> {[AUTH 'default' value] [SETNAME client_name]}]
    PING [text]
    QUIT
    RESET
    SELECT database
"""
