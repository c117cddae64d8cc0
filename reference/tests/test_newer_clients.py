"""Commands on connections that came after Redis 7.0."""

from testkit.versions import versions, versions_but


@versions("7.2")
def test_setinfo_and_no_touch(transcript):
    transcript("""
        CLIENT SETINFO lib-name ours    -> +OK
        CLIENT SETINFO lib-ver "1 2"    -> -ERR lib-ver cannot contain spaces...
        CLIENT SETINFO name a           -> -ERR Unrecognized option 'name'
        CLIENT NO-TOUCH on              -> +OK
        CLIENT NO-TOUCH maybe           -> -ERR syntax error
    """)


@versions("7.2")
def test_waitaof_without_a_log(transcript):
    transcript("""
        WAITAOF 0 0 0     -> [0 0]
        WAITAOF 1 0 0     -> -ERR WAITAOF cannot be used when numlocal is set...
        WAITAOF 0 -1 0    -> -ERR value is out of range, must be positive
    """)


@versions("valkey 9.0")
def test_kill_by_newer_filters(transcript):
    transcript("""
        CLIENT SETNAME me
        CLIENT KILL NAME me                          -> 0
        CLIENT KILL NAME me NOT-DB 0 SKIPME no       -> 0
        CLIENT KILL NAME me MAXAGE 99999999999 SKIPME no -> 0
        CLIENT KILL ID 99998 99999 TYPE primary      -> 0
        CLIENT KILL FLAGS ?                          -> -ERR Unknown flags...
        CLIENT KILL NOT-SKIPME no                    -> -ERR syntax error
        CLIENT KILL NAME me NOT-DB 1 SKIPME no       -> 1
    """)


@versions_but("valkey 9.0")
def test_older_servers_lack_those_filters(transcript):
    transcript("CLIENT KILL NAME me -> -ERR syntax error")


@versions("valkey 8.0")
def test_script_show(transcript):
    transcript("""
        SCRIPT SHOW e0e1f9fabfc9d4800c877a703b823ac0578ff8db    -> -NOSCRIPT ...
        SCRIPT LOAD "return 1"
        SCRIPT SHOW E0E1F9FABFC9D4800C877A703B823AC0578FF8DB    -> "return 1"
    """)
