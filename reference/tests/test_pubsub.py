def test_channels_and_patterns(dialogue):
    dialogue("""
        A: SUBSCRIBE news news    -> ["subscribe" "news" 1]
        A:                        -> ["subscribe" "news" 1]
        A: PSUBSCRIBE n*          -> ["psubscribe" "n*" 2]
        B: PUBLISH news hi        -> 2
        A:                        -> ["message" "news" "hi"]
        A:                        -> ["pmessage" "n*" "news" "hi"]
        B: PUBSUB NUMSUB news x   -> ["news" 1 "x" 0]
        B: PUBSUB CHANNELS x*     -> []
        B: PUBSUB NUMPAT          -> 1
        A: GET k                  -> -ERR Can't execute 'get': only (P|S)SUBSCRIBE ...
        A: PING                   -> ["pong" ""]
        A: UNSUBSCRIBE            -> ["unsubscribe" "news" 1]
        A: UNSUBSCRIBE            -> ["unsubscribe" nil 1]
        A: RESET                  -> +RESET
        B: PUBLISH news hi        -> 0
    """)


def test_shard_channels_are_apart(dialogue):
    dialogue("""
        A: SUBSCRIBE other        -> ["subscribe" "other" 1]
        A: SSUBSCRIBE c           -> ["ssubscribe" "c" 1]
        B: PUBLISH c hi           -> 0
        B: SPUBLISH c hi          -> 1
        A:                        -> ["smessage" "c" "hi"]
        B: PUBSUB SHARDCHANNELS   -> ["c"]
        A: SUNSUBSCRIBE           -> ["sunsubscribe" "c" 0]
        B: MULTI                  -> +OK
        B: SSUBSCRIBE c           -> +QUEUED
        B: EXEC                   -> [-ERR SSUBSCRIBE isn't allowed for a DENY BLOCKING client]
    """)


def test_a_resp3_subscriber_may_run_commands(dialogue):
    dialogue("""
        A: HELLO 3                -> {...}
        A: SUBSCRIBE c            -> ["subscribe" "c" 1]
        A: PING                   -> +PONG
        A: BLPOP l 0
        B: EVAL "return redis.call('PUBLISH', 'c', 'hi')" 0 -> 1
        A:                        -> ["message" "c" "hi"]
        B: RPUSH l x              -> 1
        A:                        -> ["l" "x"]
    """)


def test_an_error_repeats_the_subcommand_as_typed(transcript):
    transcript("pubsub chanNELS a b -> -ERR unknown subcommand ... 'chanNELS'. Try PUBSUB HELP.")
