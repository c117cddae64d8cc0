"""Small results to report on."""

from redquake_core.chaos import ChaosFinding, ChaosResult, Moment, Span, Timeline
from redquake_core.conformance import (
    CommandStep,
    CommandTally,
    ConformanceFinding,
    ConformanceResult,
)
from redquake_core.history import ELECTED, NEMESIS, NS_PER_MS, Event, encode_history

HOSTILE = '</script></pre><img src=x onerror=alert(1)>"]]>[a](b)|`$(x)\x1b[2J\x00\ufffe\u202e'
SPELT_OUT = r'</script></pre><img src=x onerror=alert(1)>"]]>[a](b)|`$(x)\x1b[2J\x00\ufffe\u202e'


def scenario(verdict="valid", **fields):
    return ChaosResult(**{"name": "a-lock", "verdict": verdict, "operations": 9} | fields)


def chaos_finding(text="two-holders", **fields):
    moment = Moment(time_ms=1, lane=text, kind="culprit", label=text, sentence=text)
    span = Span(lane=text, kind="hold", first=0, last=None)
    usual = {
        "anomaly": text,
        "explanation": [text],
        "steps": [],
        "timing_dependent": True,
        "story": "stories/a.json",
        "history": "histories/a.jsonl",
        "timeline": Timeline(lanes=[text], moments=[moment], spans=[span]),
    }
    return ChaosFinding(**usual | fields)


def broken(text="two-holders", **fields):
    return scenario("invalid", findings=[chaos_finding(text)], **fields)


def difference(command, **fields):
    usual = {
        "title": f"{command} is wrong",
        "cause": f"{command}: is wrong",
        "severity": "value",
        "commands": [command],
        "steps": [CommandStep(0, [command, "k1"])],
        "script": [f"{command} k1"],
        "expected": '"a"',
        "actual": '"b"',
        "story": "stories/c.json",
    }
    return ConformanceFinding(**usual | fields)


def target(*findings, sent=None, name="redis://127.0.0.1:1", **fields):
    """`sent` tells how often each command was. Those that start with L are of the list group."""
    differing = {command for finding in findings for command in finding.commands}
    commands = [
        CommandTally(
            name=command,
            group="list" if command.startswith("L") else "string",
            status="differs" if command in differing else "passed" if count else "not sent",
            sent=count,
            succeeded=count,
        )
        for command, count in (sent or {"GET": 50, "GETDEL": 50, "LLEN": 50, "LPOP": 0}).items()
    ]
    usual = {"verdict": "invalid" if findings else "valid", "replay_options": ["--target", name]}
    return ConformanceResult(
        name=name, operations=150, seed=7, findings=[*findings], commands=commands, **usual | fields
    )


def history(operations, f="read", host="server-1"):
    """Three clients take turns, for 10 ms each. `host` is primary, and down for the second 1%."""
    events = []

    def add(time_ms, *fields):
        events.append(Event(len(events), time_ms * NS_PER_MS, *fields))

    add(0, NEMESIS, "info", ELECTED, {"host": host})
    phases = {operations // 100: "start", operations // 50 + 1: "end"}
    for number in range(operations):
        if number in phases:
            add(10 * number, NEMESIS, "info", "crash", {"phase": phases[number], "hosts": [host]})
        outcome = ("ok", "ok", "ok", "fail", "info")[number % 5]
        add(10 * number, number % 3, "invoke", f, None)
        add(10 * number + number * number % 11, number % 3, outcome, f, f)
    return encode_history(events)
