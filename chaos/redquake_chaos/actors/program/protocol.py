"""The lines that a program reads and prints. docs/any-language.md describes them."""

import re
from typing import Any

import msgspec

from redquake_chaos.actors.messages import Answer, Call, Effect, Failure, Output, plain

LONGEST_LINE = 1 << 20

# A log line may begin with our name too, but not with that and what could be JSON.
_OURS = re.compile(r"""redquake(?:\s*[{\["']|\s+(?:true|false|null|undefined|-?\d+)$|\s*$)""")
_YES_OR_NO = ("acquire", "extend", "buy", "allow", "invariant")
_NO_IS_A_REFUSAL = ("enqueue", "send", "open", "setup")
_LONGEST_REASON = 200


class Malformed(Exception):
    """Its text says what is wrong with the line."""


def line_for(call: Call) -> bytes:
    fields = {"do": call.method, **plain(call.kwargs)}
    return msgspec.json.format(msgspec.json.encode(fields), indent=0) + b"\n"


def message_in(line: str, asked: Call | None) -> Answer | Effect | Output:
    """`asked` is the call that awaits its answer."""
    if not _OURS.match(text := line.strip()):
        if re.search(r'redquake \{\s*"(ok|error|refused|record)"', line):
            raise Malformed("`redquake` must begin the line")
        return Output(line)
    try:
        fields = msgspec.json.decode(text.removeprefix("redquake"), type=dict[str, Any])
    except (msgspec.MsgspecError, RecursionError) as error:
        raise Malformed(f"one JSON object must follow `redquake` ({error})") from None
    if fields.keys() - {"value"} == {"record"} and isinstance(fields["record"], str):
        return Effect(fields["record"], fields.get("value"))
    if not fields:  # JavaScript drops what is undefined, which may have been an error
        raise Malformed('it is empty; a call with no result answers {"ok": null}')
    if len(fields) != 1 or not fields.keys() <= {"ok", "error", "refused"}:
        raise Malformed('it must hold just one of "ok", "error" and "refused", or be a "record"')
    if asked is None:
        raise Malformed("no call awaits an answer")
    return _answer(asked, *fields.popitem())


def _answer(asked: Call, key: str, value: object) -> Answer:
    if key == "ok" and asked.method in _YES_OR_NO and not isinstance(value, bool):
        raise Malformed(f'for {asked.method}, "ok" must be true or false')
    if key == "ok" and value is False and asked.method in _NO_IS_A_REFUSAL:
        key, value = "refused", "it said no"
    if key == "ok":
        return Answer(asked.number, value)
    why = str(value).strip().partition("\n")[0][:_LONGEST_REASON] or "an error"
    return Answer(asked.number, failure=Failure("explained" if key == "error" else "refused", why))
