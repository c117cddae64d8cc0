"""The command cases of resp-compatibility, by tair-opensource."""

import json
import math
import re

from redquake_reference.wire import NULL_ARRAY, Error


def words_of(line, is_binary):
    words = [quoted or bare for quoted, bare in re.findall(r'"([^"]*)"|([^ ]+)', line)]
    if is_binary:
        return [word.encode().decode("unicode_escape").encode("latin-1") for word in words]
    return [word.encode() for word in words]


def as_json(reply):
    if isinstance(reply, list):
        return [as_json(item) for item in reply]
    if isinstance(reply, bytes):
        return reply.decode("latin-1")
    return None if reply is NULL_ARRAY else reply


def in_order(value):
    return sorted(map(in_order, value), key=repr) if isinstance(value, list) else value


def matches(actual, expected, case):
    if case.get("sort_result"):
        return in_order(actual) == in_order(expected)
    if isinstance(actual, list) and isinstance(expected, list) and len(actual) == len(expected):
        return all(matches(*pair, case) for pair in zip(actual, expected, strict=True))
    if case.get("float_result") and re.fullmatch(r"\d+\.\d+ \d+\.\d+", f"{actual} {expected}"):
        return math.isclose(float(actual), float(expected), abs_tol=0.01)
    return not isinstance(actual, Error) and actual == expected


def passes(case, connect, port):
    peer = connect(port)
    with peer.socket:
        for setup in ("FLUSHALL", "SCRIPT FLUSH", "FUNCTION FLUSH"):
            peer.call(setup)
        return all(
            matches(as_json(peer.ask(*words_of(line, case.get("command_binary")))), expected, case)
            for line, expected in zip(case["command"], case["result"], strict=False)
        )


def test_the_cases_that_redis_passes(shared, connect, bundled_port, redis_port):
    cases = [
        case
        for case in json.loads((shared / "conformance" / "cts.json").read_text())
        if case.get("tags") != "cluster" and not case.get("skipped")
    ]
    fair = [case for case in cases if passes(case, connect, redis_port)]
    failed = [case["name"] for case in fair if not passes(case, connect, bundled_port)]
    assert len(fair) >= 349
    assert len(fair) - len(failed) >= 335, failed
