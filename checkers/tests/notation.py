"""A short way to write a history: one entry a line, as `process type f value`, with EDN values."""

from redquake_checkers.checking import check
from redquake_checkers.readers import read_value


def history(text):
    """A line whose type is `does` is an invocation followed at once by its success."""
    events = []
    for line in text.strip().splitlines():
        process, kind, f, *rest = line.split(maxsplit=3)
        value = read_value(rest[0], "a value") if rest else None
        entry = {"process": int(process), "f": f, "value": value}
        if kind == "does":
            asked = None if f in ("read", "get", "dequeue") else value
            events += [{**entry, "type": "invoke", "value": asked}, {**entry, "type": "ok"}]
        else:
            events.append({**entry, "type": kind})
    return events


def judged(model, text, **options):
    return check(history(text), model, **options)


def verdict(model, text, **options):
    return judged(model, text, **options).verdict


def anomalies(judgement):
    return [finding.anomaly for finding in judgement.findings]


def witness(judgement):
    """The first finding's operations, as they are shown."""
    return [operation.text for operation in judgement.findings[0].operations]
