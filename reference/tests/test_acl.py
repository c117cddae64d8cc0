import redis

from redquake_reference.engine.acl.categories import categories_of
from redquake_reference.engine.errors import full_name
from testkit.versions import versions


@versions("7.0")
def test_rules_are_shown_and_a_bad_one_changes_nothing(transcript):
    transcript("""
        ACL SETUSER ann on nopass %R~a %W~a %W~b &c +GET (+set ~x)  -> +OK
        ACL SETUSER ann off +nothing  -> -ERR Error in ACL SETUSER modifier '+nothing': Unknown ...
        ACL SETUSER ann off (+get     -> -ERR Unmatched parenthesis ...
        ACL SETUSER ann allkeys ~a    -> -ERR Error in ACL SETUSER modifier '~a': Adding a ...
        ACL SETUSER ann <other        -> -ERR ... does not exist
        ACL LIST  -> ["user ann on nopass ...~a %W~b resetchannels &c -@all +get \
(~x resetchannels -@all +set)" ...]
        ACL DRYRUN ann GET a          -> +OK
        ACL DRYRUN ann GET b          -> "... no permissions to access the 'b' key"
        ACL DRYRUN ann SET x 1        -> +OK
        ACL DRYRUN ann SET a 1        -> "... no permissions to access the 'a' key"
        ACL DRYRUN ann DEL a          -> "... no permissions to run the 'del' command"
        ACL SETUSER ann -slowlog|reset +select|1 +@list -@slow +object -object|freq  -> +OK
        ACL DRYRUN ann LPUSH b 1      -> +OK
        ACL DRYRUN ann LPOP b         -> "... 'b' key"
        ACL DRYRUN ann LTRIM a 0 0    -> "... 'ltrim' command"
        ACL DRYRUN ann OBJECT FREQ a  -> "... 'object|freq' command"
        ACL DELUSER default           -> -ERR The 'default' user cannot be removed
        ACL DELUSER ann ann           -> 1
        ACL GETUSER ann               -> nil
    """)


@versions("7.0")
def test_a_user_is_held_to_its_rules_on_every_route(dialogue):
    dialogue("""
        A: ACL SETUSER ann on >pw %R~r ~w &news +@all -del  -> +OK
        B: AUTH ann other     -> -WRONGPASS ...
        B: AUTH ann pw        -> +OK
        B: ACL WHOAMI         -> "ann"
        B: COPY r w           -> 0
        B: COPY w r           -> -NOPERM ...
        B: SORT w BY k*       -> -ERR BY option of SORT denied ...
        B: EVAL "return redis.call('SET', 'r', 1)" 0  -> -ERR ...
        B: EVAL "return redis.acl_check_cmd('DEL', 'w')" 0  -> nil
        B: MULTI              -> +OK
        B: SET w 1            -> +QUEUED
        A: ACL SETUSER ann -set  -> +OK
        B: EXEC               -> [-NOPERM ACLs rules changed ...]
        A: EXISTS r w         -> 0
        A: ACL LOG 1  -> [["count" 1 "reason" "command" "context" "multi" "object" "set" ...]]
        B: PSUBSCRIBE n*      -> -NOPERM ...
        B: SUBSCRIBE news     -> ["subscribe" "news" 1]
        A: ACL SETUSER ann resetchannels  -> +OK
        B: -> closed
        C: AUTH ann pw        -> +OK
        A: ACL DELUSER ann    -> 1
        C: -> closed
    """)


def test_the_default_user_can_be_closed(call, engine):
    assert call("ACL SETUSER default off") == "+OK"
    assert not engine.connect(lambda reply: None).authenticated


@versions("7.0")
def test_categories_are_those_of_the_real_server(engine, redis_port):
    with redis.Redis("127.0.0.1", redis_port, protocol=2, decode_responses=True) as client:
        client.response_callbacks.clear()
        listed = client.execute_command("COMMAND")
    real = {each[0]: {name[1:] for name in each[6]} for top in listed for each in (top, *top[9])}
    ours = {
        full_name(each.name): set(categories_of(each, engine.profile.release))
        for top in engine.commands.values()
        for each in (top, *top.subcommands.values())
        if full_name(each.name) in real
    }
    assert len(ours) > 250
    assert ours == {name: real[name] for name in ours}


def test_keys_are_found_where_the_command_itself_finds_them(call):
    call("ACL SETUSER ann +@all ~a ~STREAMS")
    for line in (
        "XREADGROUP GROUP STREAMS a STREAMS b >",
        "XREAD COUNT 1 STREAMS STREAMS b 0 0",
        "SORT a LIMIT 0 1 STORE b",
        "MSET a 1 b 1",
        "ZUNIONSTORE a 2 a b",
        'MIGRATE host 1 "" 0 1 AUTH KEYS KEYS a b',
    ):
        assert call(f"ACL DRYRUN ann {line}").endswith("access the 'b' key\""), line


@versions("valkey 8.0")
def test_watch_inside_multi_is_refused_before_its_keys_are_checked(dialogue):
    dialogue("""
        A: ACL LOG RESET                      -> +OK
        A: ACL SETUSER ann reset on >pw +@all -> +OK
        B: AUTH ann pw                        -> +OK
        B: MULTI                              -> +OK
        B: WATCH k                            -> -ERR ...
        A: ACL LOG                            -> []
    """)
