from redquake_reference.engine import Wait, find_command
from redquake_reference.engine.quirks.connections import ConnectionQuirk
from redquake_reference.engine.quirks.streams import StreamQuirk
from redquake_reference.wire.inline import split_words
from reference.tests.rivals import ClockedJudge
from reference.tests.transcripts import show
from testkit.versions import versions

RERUNS = {ConnectionQuirk.WAKING_RERUNS_COMMAND}


def wait(judge, line):
    """Block a new client. The list fills with what it is sent."""
    inbox = []
    client = judge.engine.connect(lambda reply: inbox.append(show(reply)))
    assert isinstance(judge.engine.execute(client, split_words(line.encode()), judge.now_ms), Wait)
    return inbox


def with_group(**options):
    judge = ClockedJudge(**options)
    judge.run("XGROUP CREATE s g $ MKSTREAM")
    return judge


def test_xread(transcript):
    transcript("""
        XADD s 1 a 1
        XADD s 2 b 2
        XREAD COUNT 1 STREAMS none s 0 0 -> [["s" [["1-0" ["a" "1"]]]]]
        XREAD STREAMS s $         -> nil-array
        XREAD STREAMS s >         -> -ERR The > ID can be specified only when calling XREADGROUP...
        XREAD STREAMS s s 0       -> -ERR Unbalanced XREAD list of streams...
        XREAD BLOCK -1 STREAMS s 0 -> -ERR timeout is negative
        XREAD NOACK STREAMS s 0   -> -ERR The NOACK option is only supported by XREADGROUP...
        MULTI
        XREAD BLOCK 0 STREAMS s $
        EXEC                      -> [nil-array]
        HELLO 3
        XREAD STREAMS s 1         -> {"s" [["2-0" ["b" "2"]]]}
    """)


def test_xreadgroup_gives_new_entries_once_and_history_on_request(transcript):
    transcript("""
        XREADGROUP GROUP g x STREAMS s >          -> -NOGROUP No such key 's' or consumer group...
        XGROUP CREATE s g $ MKSTREAM
        XREADGROUP GROUP g x STREAMS s >          -> nil-array
        XINFO CONSUMERS s g                       -> []
        XADD s 1 a 1
        XADD s 2 b 2
        XREADGROUP GROUP g x COUNT 1 STREAMS s >  -> [["s" [["1-0" ["a" "1"]]]]]
        XREADGROUP GROUP g y NOACK STREAMS s >    -> [["s" [["2-0" ["b" "2"]]]]]
        XREADGROUP GROUP g y STREAMS s 0          -> [["s" []]]
        XREADGROUP GROUP g x STREAMS s 0          -> [["s" [["1-0" ["a" "1"]]]]]
        XDEL s 1
        XREADGROUP GROUP g x STREAMS s 0          -> [["s" [["1-0" nil-array]]]]
        XPENDING s g - + 9                        -> [["1-0" "x" ... 2]]
        XREADGROUP GROUP g x STREAMS s $          -> -ERR The $ ID is meaningless...
    """)


def test_every_waiting_reader_gets_what_came_after_it_began():
    judge = ClockedJudge()
    judge.run("XADD s 1 a 1")
    inboxes = [wait(judge, "XREAD BLOCK 0 STREAMS other s $ $") for _ in range(2)]
    judge.run("XADD s 2 b 2")
    assert inboxes == [['[["s" [["2-0" ["b" "2"]]]]]']] * 2


def test_a_groups_waiting_consumers_take_turns():
    judge = with_group()
    first, second = (wait(judge, f"XREADGROUP GROUP g {c} BLOCK 0 STREAMS s >") for c in "xy")
    judge.run("XADD s 1 a 1")
    assert (first, second) == (['[["s" [["1-0" ["a" "1"]]]]]'], [])
    judge.run("XADD s 2 b 2")
    assert second == ['[["s" [["2-0" ["b" "2"]]]]]']


def test_rewinding_a_group_wakes_nobody_until_an_entry_comes():
    judge = with_group()
    judge.run_all("XADD s 1 a 1", "XGROUP SETID s g $")
    inbox = wait(judge, "XREADGROUP GROUP g x BLOCK 0 COUNT 1 STREAMS s >")
    judge.run_all("XGROUP SETID s g 0", "EXPIRE s 100")
    assert inbox == []
    judge.run("XADD s 2 b 2")
    assert inbox == ['[["s" [["1-0" ["a" "1"]]]]]']


def test_an_entry_that_is_trimmed_at_once_wakes_only_old_versions():
    for quirks, expected in [((), ['[["s" []]]']), (RERUNS, [])]:
        judge = ClockedJudge(quirks=quirks)
        inbox = wait(judge, "XREAD BLOCK 0 STREAMS s $")
        judge.run("XADD s MAXLEN 0 1 a 1")
        assert inbox == expected


def test_a_consumer_is_told_when_its_group_or_key_goes():
    for quirks, removal, code in [
        ((), "XGROUP DESTROY s g", "-NOGROUP"),
        ((), "SET s text", "-UNBLOCKED"),
        (RERUNS, "SET s text", "-WRONGTYPE"),
        (RERUNS, "DEL s", "-NOGROUP"),
    ]:
        judge = with_group(quirks=quirks)
        reader = wait(judge, "XREAD BLOCK 0 STREAMS s $")
        consumer = wait(judge, "XREADGROUP GROUP g x BLOCK 0 STREAMS s >")
        judge.run(removal)
        assert (reader, [line.split()[0] for line in consumer]) == ([], [code])


def test_later_versions_read_the_last_entry_with_a_plus():
    judge = ClockedJudge(quirks={StreamQuirk.XREAD_TAKES_PLUS})
    reply = judge.run_all("XADD s 1 a 1", "XADD s 2 b 2", "XREAD STREAMS s +")
    assert show(reply) == '[["s" [["2-0" ["b" "2"]]]]]'


def test_keys_are_found_past_options_that_look_like_the_keyword():
    words = b"XREADGROUP GROUP STREAMS STREAMS COUNT 1 STREAMS a b > >".split()
    assert find_command(words).keys(words) == [b"a", b"b"]


def test_a_script_may_read_but_not_with_block(transcript):
    transcript("""
        EVAL "return redis.call('XREAD', 'STREAMS', 's', 0)" 0             -> nil
        EVAL "return redis.call('XREAD', 'BLOCK', 0, 'STREAMS', 's', 0)" 0 -> -ERR XREAD command...
    """)


@versions("redis 8.4")
def test_a_blocked_read_claims_an_entry_once_it_is_idle(engine, call):
    for line in ("XADD s 1 f v", "XGROUP CREATE s g 0", "XREADGROUP GROUP g a STREAMS s >"):
        call(line, now_ms=1000)
    replies = []
    words = split_words(b"XREADGROUP GROUP g b CLAIM 500 BLOCK 0 STREAMS s >")
    assert isinstance(engine.execute(engine.connect(replies.append), words, 1100), Wait)
    engine.expire_due(1499, most=1)
    assert (replies, engine.next_deadline_ms) == ([], 1500)
    engine.expire_due(1500, most=1)
    assert len(replies) == 1
    assert call("XPENDING s g", now_ms=1500) == '[1 "1-0" "1-0" [["b" "1"]]]'
