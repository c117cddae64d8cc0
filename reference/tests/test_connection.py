def test_hello_and_reset(transcript):
    transcript("""
        HELLO 4                   -> -NOPROTO unsupported protocol version
        HELLO 3 Later             -> -ERR Syntax error in HELLO option 'Later'
        HELLO 3 SETNAME "a b"     -> -ERR Client names cannot contain spaces...
        HELLO 3 SETNAME me        -> {"server" "redis" "version" "7.0... "proto" 3 "id" ...}
        SELECT 3
        CLIENT INFO               -> "id=... name=me ... db=3 ... cmd=client|info ... resp=3\\n"
        MULTI
        RESET                     -> +RESET
        CLIENT INFO               -> "id=... name= ... db=0 ... multi=-1 ... resp=2\\n"
    """)


def test_a_password(dialogue):
    dialogue("""
        A: AUTH x                 -> -ERR AUTH <password> called without any password ...
        A: CONFIG SET requirepass secret -> +OK
        A: RESET                  -> +RESET
        A: GET k                  -> -NOAUTH Authentication required.
        A: HELLO 3                -> -NOAUTH HELLO must be called with ...
        A: AUTH wrong             -> -WRONGPASS ...
        A: AUTH admin secret      -> -WRONGPASS ...
        A: HELLO 2 AUTH default secret -> ["server" ...]
        A: GET k                  -> nil
        A: QUIT                   -> +OK
        A:                        -> closed
    """)


def test_replies_can_be_turned_off(dialogue):
    dialogue("""
        A: CLIENT REPLY SKIP
        A: INCR k
        A: INCR k                 -> 2
        A: CLIENT REPLY OFF
        A: INCR k
        A: NONSENSE
        A: CLIENT REPLY ON        -> +OK
        A: GET k                  -> "3"
    """)


def test_kill(dialogue):
    dialogue("""
        A: CLIENT KILL 192.0.2.1:1 -> -ERR No such client
        A: CLIENT KILL ID 0       -> -ERR client-id should be greater than 0
        A: CLIENT KILL ID $A      -> 0
        B: SUBSCRIBE c            -> ["subscribe" "c" 1]
        C: BLPOP l 0
        A: CLIENT LIST ID $C      -> "id=$C ... flags=b ..."
        A: CLIENT KILL TYPE pubsub -> 1
        A: CLIENT KILL ID $C      -> 1
        B:                        -> closed
        C:                        -> closed
        A: RPUSH l x              -> 1
        A: LLEN l                 -> 1
        A: CLIENT KILL ID $A SKIPME no -> 1
        A:                        -> closed
    """)


def test_pause(dialogue):
    dialogue("""
        A: CLIENT PAUSE 100000 WRITE -> +OK
        B: SET k v
        A: GET k                  -> nil
        A: CLIENT UNPAUSE         -> +OK
        B:                        -> +OK
        A: CLIENT PAUSE 20        -> +OK
        A: GET k                  -> "v"
    """)


def test_tracking_tells_once_for_each_read(dialogue):
    dialogue("""
        A: HELLO 3                -> {...}
        A: CLIENT TRACKING ON     -> +OK
        A: GET k                  -> nil
        B: INCR k                 -> 1
        B: INCR k                 -> 2
        A:                        -> ["invalidate" ["k"]]
        A: GET k                  -> "2"
        A: PEXPIRE k 1            -> 1
        A:                        -> ["invalidate" ["k"]]
        A: CLIENT TRACKING OFF    -> +OK
        A: CLIENT TRACKING ON OPTIN -> +OK
        A: GET ignored            -> nil
        A: CLIENT CACHING YES     -> +OK
        A: CLIENT TRACKINGINFO    -> {"flags" ~["on" "optin" "caching-yes"] "redirect" 0 ...}
        A: GET cached             -> nil
        B: MSET ignored 1 cached 1 -> +OK
        A:                        -> ["invalidate" ["cached"]]
        B: FLUSHALL               -> +OK
        A:                        -> ["invalidate" nil]
    """)


def test_broadcast_tracking_through_another_connection(dialogue):
    dialogue("""
        B: SUBSCRIBE __redis__:invalidate -> ["subscribe" ...]
        A: CLIENT TRACKING ON PREFIX a -> -ERR PREFIX option requires BCAST mode to be enabled
        A: CLIENT TRACKING ON BCAST PREFIX a PREFIX ab -> -ERR Prefix 'a' overlaps with ...
        A: CLIENT TRACKING ON BCAST PREFIX a NOLOOP REDIRECT $B -> +OK
        A: CLIENT GETREDIR        -> $B
        A: SET a0 own             -> +OK
        C: MSET a2 1 b 1 a1 1     -> +OK
        B:                        -> ["message" "__redis__:invalidate" ["a1" "a2"]]
    """)
