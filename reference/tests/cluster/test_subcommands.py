"""What CLUSTER answers, on our cluster and on a real one."""

from reference.tests.test_table import FLAGS


def test_descriptions(trio):
    a, r = '["127.0.0.1" %a "$a" []]', '["127.0.0.1" %r "$r" []]'
    details = '"id" "$b" "port" %b "ip" "127.0.0.1" "endpoint" "127.0.0.1" "role" "master"'
    trio.play(f"""
        a: SET b 1              -> +OK
        a: WAIT 1 0             -> 1
        r: CLUSTER SLOTS        -> [[0 ... {a} {r}] ...16383 ["127.0.0.1" %b "$b" []]]]
        a: CLUSTER SHARDS       -> [...["slots" [...8192 16383] "nodes" [[{details} ...]]]...]
        a: CLUSTER NODES        -> "...$a @a@... myself,master - 0 ... connected 0-..."
        a: CLUSTER REPLICAS $a  -> ["$r @r@... slave $a ... connected"]
        a: CLUSTER REPLICAS $b  -> []
        a: CLUSTER REPLICAS $r  -> -ERR The specified node is not a master
        a: CLUSTER INFO         -> "cluster_state:ok\\r\\ncluster_slots_assigned:16384\\r\\n..."
        a: CLUSTER INFO         -> "...known_nodes:3\\r\\ncluster_size:2\\r\\n..."
        a: CLUSTER COUNT-FAILURE-REPORTS $b -> 0
        a: CLUSTER SAVECONFIG   -> +OK
    """)


def test_bad_slots(trio):
    trio.play("""
        a: CLUSTER ADDSLOTS 1            -> -ERR Slot 1 is already busy
        a: CLUSTER ADDSLOTS 16384        -> -ERR Invalid or out of range slot
        a: CLUSTER DELSLOTS 1 1          -> -ERR Slot 1 specified multiple times
        a: CLUSTER DELSLOTSRANGE 3 1     -> -ERR start slot number 3 is greater than end slot ...
        a: CLUSTER DELSLOTSRANGE 1 2 3   -> -ERR wrong number of arguments for 'cluster|delslo...
        a: CLUSTER COUNTKEYSINSLOT -1    -> -ERR Invalid slot
        a: CLUSTER GETKEYSINSLOT 1 -1    -> -ERR Invalid slot or number of keys
        a: CLUSTER SETSLOT 1 STABLE x    -> -ERR Invalid CLUSTER SETSLOT action or number of ...
        a: CLUSTER SETSLOT 1 NODE x      -> -ERR Unknown node x
        a: CLUSTER SETSLOT 1 NODE $r     -> -ERR Target node is not a master
        a: CLUSTER SETSLOT 1 MIGRATING x -> -ERR I don't know about node x
        a: CLUSTER SETSLOT 1 IMPORTING $b -> -ERR I'm already the owner of hash slot 1
        b: CLUSTER SETSLOT 1 MIGRATING $a -> -ERR I'm not the owner of hash slot 1
        r: CLUSTER SETSLOT 1 STABLE      -> -ERR Please use SETSLOT only with masters.
    """)


def test_bad_changes_of_membership(trio):
    trio.play("""
        a: CLUSTER MEET 127.0.0.1 x      -> -ERR Invalid TCP base port specified: x
        a: CLUSTER MEET 127.0.0.1 %b x   -> -ERR Invalid TCP bus port specified: x
        a: CLUSTER MEET 127.0.0.1 60000  -> -ERR Invalid node address specified: 127.0.0.1:60000
        a: CLUSTER MEET "a b" %b 1       -> -ERR Invalid node address specified: a b:%b
        a: CLUSTER FORGET $a             -> -ERR I tried hard but I can't forget myself...
        r: CLUSTER FORGET $a             -> -ERR Can't forget my master!
        a: CLUSTER REPLICATE $a          -> -ERR Can't replicate myself
        b: CLUSTER REPLICATE $r          -> -ERR I can only replicate a master, not a replica.
        b: CLUSTER REPLICATE $a          -> -ERR To set a master the node must be empty and ...
        a: CLUSTER FAILOVER              -> -ERR You should send CLUSTER FAILOVER to a replica
        r: CLUSTER FAILOVER x            -> -ERR syntax error
        a: CLUSTER SET-CONFIG-EPOCH 9    -> -ERR The user can assign a config epoch only when ...
        a: SET b 1                       -> +OK
        a: CLUSTER RESET                 -> -ERR CLUSTER RESET can't be called with master ...
        a: CLUSTER FLUSHSLOTS            -> -ERR DB must be empty to perform CLUSTER FLUSHSLOTS.
        a: CLUSTER NONSENSE              -> -ERR unknown subcommand 'NONSENSE'. Try CLUSTER HELP.
    """)


def test_the_subcommands_are_those_of_redis(bundled_trio, redis_trio):
    def table(trio):
        with trio.borrowed():
            (cluster,) = trio.peer("a").ask(b"COMMAND", b"INFO", b"CLUSTER")
        return {name: (arity, FLAGS.intersection(flags)) for name, arity, flags, *_ in cluster[9]}

    real = table(redis_trio)
    del real[b"cluster|links"]
    assert table(bundled_trio) == real
