"""The notation of replies in transcripts."""

from redquake_reference.wire import NULL_ARRAY, Error, Map, Members, Status
from redquake_reference.wire.inline import quote


def show(reply):
    """+OK  -ERR text  1  1.5  "bulk"  nil  nil-array  [array]  {map}  ~[set]"""
    match reply:
        case None:
            return "nil"
        case Error():
            return f"-{reply.message}"
        case Status():
            return f"+{reply.decode()}"
        case bytes():
            return quote(reply)
        case list():
            around = {Map: "{%s}", Members: "~[%s]"}.get(type(reply), "[%s]")
            return around % " ".join(map(show, reply))
    return "nil-array" if reply is NULL_ARRAY else repr(reply)
