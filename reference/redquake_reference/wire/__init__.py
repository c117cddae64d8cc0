"""RESP2 and RESP3 as pure functions of bytes: no socket, no clock."""

from redquake_reference.wire.encoding import encode_command, encode_reply, format_double
from redquake_reference.wire.replies import (
    NULL_ARRAY,
    OK,
    BigNumber,
    Error,
    Fields,
    Loose,
    Map,
    Members,
    NullArray,
    Pairs,
    Plain,
    ProtocolError,
    Push,
    Reply,
    Several,
    Status,
    Unordered,
    Verbatim,
)
from redquake_reference.wire.reply_parser import INCOMPLETE, ReplyParser
from redquake_reference.wire.request_parser import RequestParser

__all__ = [
    "INCOMPLETE",
    "NULL_ARRAY",
    "OK",
    "BigNumber",
    "Error",
    "Fields",
    "Loose",
    "Map",
    "Members",
    "NullArray",
    "Pairs",
    "Plain",
    "ProtocolError",
    "Push",
    "Reply",
    "ReplyParser",
    "RequestParser",
    "Several",
    "Status",
    "Unordered",
    "Verbatim",
    "encode_command",
    "encode_reply",
    "format_double",
]
