"""Stories of large data. Most reads have short replies, which keeps the stories cheap."""

from redquake_conformance.generate.command_set import CommandSet
from redquake_conformance.generate.contents import MANY
from redquake_conformance.generate.pairs import kind_for
from redquake_conformance.generate.varied_forms import Form
from redquake_conformance.story.bulk import expanded, series, step_of
from redquake_conformance.story.steps import Step, name_of

# A server may copy or move a collection in chunks.
_CARRY = "COPY k1 k4; RENAME k4 k1"
# Each has its group, and then its lines. In them, [WORDS] is a series of N, H is half of N,
# VALUE has B bytes, and W is as many words as a command may have.
LARGE_STORIES = {
    "list": (
        "list",
        f"RPUSH k1 [m#]; {_CARRY}",
        "LLEN k1; LINDEX k1 {H}; LINDEX k1 -1; LPOS k1 m{N}; LSET k1 {H} x",
        "LINSERT k1 BEFORE m{N} y; LREM k1 0 m2; LRANGE k1 0 -1; LTRIM k1 {H} -1; RPOP k1 3",
        "LLEN k1",
    ),
    "set": (
        "set",
        f"SADD k1 [m#]; {_CARRY}",
        "SCARD k1; SISMEMBER k1 m{N}; SMEMBERS k1; SSCAN k1 0 COUNT {N}; SUNIONSTORE k2 k1",
        "SINTERCARD 2 k1 k2; SREM k1 [m#]; EXISTS k1; SCARD k2",
    ),
    "numbers": (
        "set",
        "SADD k1 [#]; SCARD k1; SISMEMBER k1 {N}; SADD k1 a; SMISMEMBER k1 1 {H} 0; SCARD k1",
    ),
    "hash": (
        "hash",
        f"HSET k1 [f# #]; {_CARRY}",
        "HLEN k1; HGET k1 f{N}; HINCRBY k1 f{H} 1; HGETALL k1; HSCAN k1 0 COUNT {N}",
        "HDEL k1 [f#]; EXISTS k1",
    ),
    "scores": (
        "sorted-set",
        f"ZADD k1 [# m#]; {_CARRY}",
        "ZCARD k1; ZRANK k1 m{N}; ZSCORE k1 m{H}; ZCOUNT k1 {H} +inf",
        "ZREVRANGE k1 0 2 WITHSCORES; ZRANGE k1 0 -1; ZRANGEBYSCORE k1 -inf +inf LIMIT {H} 2",
        "ZREMRANGEBYRANK k1 5 -5; ZPOPMAX k1 20",
    ),
    "combined": (
        "sorted-set",
        "ZADD k1 [# m#]; ZUNIONSTORE k2 2 k1 k1; ZRANGESTORE k3 k2 1 -1; ZINTERCARD 2 k1 k3",
        "ZDIFF 2 k1 k3; ZSCORE k3 m{N}; ZREMRANGEBYSCORE k1 2 +inf",
    ),
    "deadlines": (
        "hash",
        "HSET k1 [f# #]; HEXPIREAT k1 4102444800 FIELDS {N} [f#]; COPY k1 k2",
        "HEXPIRETIME k2 FIELDS 3 f1 f{H} f{N}; HLEN k2",
    ),
    "sorted": ("generic", "RPUSH k1 [#]; COPY k1 k2; SORT k2 DESC STORE k3; LINDEX k3 {H}"),
    "keys": (
        "string",
        "MSET [k1:# #]; GET k1:{N}; MGET [k1:#]; SCAN 0 MATCH k1:* COUNT {N}; DEL [k1:#]",
        "GET k1:{H}",
    ),
    "entry": ("stream", "XADD k1 1-1 [f# #]; XADD k1 2-1 f VALUE; XLEN k1; XRANGE k1 - +"),
    "string": (
        "string",
        "SET k1 VALUE; STRLEN k1; GET k1; APPEND k1 VALUE; GETRANGE k1 {B} -1; SETRANGE k1 5 x",
        "MGET k1 k1; GETSET k1 a",
    ),
    "items": ("list", "RPUSH k1 a VALUE b; LINDEX k1 1; LSET k1 0 VALUE; LRANGE k1 0 -1"),
    "field": ("hash", "HSET k1 f VALUE VALUE v; HSTRLEN k1 f; HGET k1 VALUE; HGETALL k1"),
    "member": ("set", "SADD k1 a VALUE; SISMEMBER k1 VALUE; SMEMBERS k1"),
    "ranked": ("sorted-set", "ZADD k1 1 VALUE 2 a; ZSCORE k1 VALUE; ZRANGE k1 0 -1"),
    "arguments": ("list", "RPUSH k1 <for # in 1..{W}: m#>; LLEN k1"),
    "queued": ("transactions", "MULTI; SET k1 VALUE; GET k1; GET k1; EXEC"),
}

# A server may keep a few arguments on its stack, or work through many in batches.
_WIDE_COMMANDS = """
    MSETNX [k2:# #] k1 a; MSETEX {N} [k1 #] EX 5000; MGET [k1]; EXISTS [k1]; UNLINK [k2:#] k1
    BITOP XOR k2 k1 [k2:#]; BITFIELD k1 [INCRBY u8 # 1]
    HMGET k1 [m#]; HDEL k1 [m#]; HMSET k1 [m# a]; HGETDEL k1 FIELDS {N} [m#]
    HEXPIRE k1 5000 FIELDS {N} [m#]; HPEXPIREAT k1 1 FIELDS {N} [m#]; HTTL k1 FIELDS {N} [m#]
    HPERSIST k1 FIELDS {N} [m#]; HGETEX k1 EX 5000 FIELDS {N} [m#]
    HSETEX k1 EX 5000 FIELDS {N} [m# a]; HRANDFIELD k1 {N}
    LPUSH k1 [m#]; LPOP k1 {N}; RPOP k1 {N}; LMPOP 1 k1 RIGHT COUNT {N}
    SREM k1 [m#]; SMISMEMBER k1 [m#]; SPOP k1 {N}; SUNION [k1]; SINTERCARD {N} [k1]
    ZREM k1 [m#]; ZMSCORE k1 [m#]; ZADD k1 CH [-# m#]; ZPOPMIN k1 {N}; ZUNIONSTORE k2 {N} [k1]
    XDEL k1 [0-#]; XACK k1 g1 [0-#]; XCLAIM k1 g1 c1 0 [0-#]; XAUTOCLAIM k1 g1 c1 0 0 COUNT {N}
    XDELEX k1 DELREF IDS {N} [0-#]; XACKDEL k1 g1 ACKED IDS {N} [0-#]; XTRIM k1 MINID 0-{N}
"""


def wide_commands(command_set: CommandSet) -> list[Form]:
    """With many arguments, for the keys of `Keys.LARGE`."""
    syntaxes = {each.name: each for group in command_set.groups for each in command_set.of(group)}
    forms = []
    for line in _WIDE_COMMANDS.strip().replace("\n", ";").split(";"):
        text = line.format(N=MANY).replace("[", series(1, MANY, "")[:-1]).replace("]", ">")
        command = expanded([step_of(text)])[0].command
        syntax = syntaxes.get(name_of(command))
        if syntax and command_set.lacking(syntax.name).isdisjoint(line.split()):
            forms.append(Form(syntax, kind_for(syntax), command))
    return forms


def large_story(name: str, items: int, size_bytes: int, words: int) -> list[Step]:
    text = "; ".join(LARGE_STORIES[name][1:]).format(N=items, H=items // 2, B=size_bytes, W=words)
    text = text.replace("VALUE", f"<{size_bytes} bytes>")
    text = text.replace("[", series(1, items, "")[:-1]).replace("]", ">")
    return [step_of(line) for line in text.split("; ")]
