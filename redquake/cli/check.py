"""`redquake check`: judge recorded histories."""

import sys
import time
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from redquake.cli.options import Jobs, Json, Seconds, StopAtFirst
from redquake_checkers.limits import DEFAULT_MEMORY_MB, DEFAULT_SECONDS
from redquake_core.check import CheckResult
from redquake_core.errors import UsageError
from redquake_core.verdict import NOT_FINISHED, Outcome

Files = Annotated[
    list[str],
    typer.Argument(
        metavar="FILE..", help="EDN, JSON, JSON Lines or a Jepsen log, perhaps gzipped; - is stdin."
    ),
]
ModelName = Annotated[
    str,
    typer.Option(
        "--model",
        metavar="MODEL",
        help="cas-register, multi-register, kv, mutex, queue, priority-queue, list-append, "
        "rw-register, bank, counter, set, delivery, delay, stock, rate, or your own FILE.py.",
    ),
]
Consistency = Annotated[
    str | None,
    typer.Option(
        metavar="LEVEL",
        help="For list-append and rw-register: read-uncommitted, read-committed, "
        "snapshot-isolation, repeatable-read, serializable, strong-session-serializable or "
        "strict-serializable (the default; Elle's strong-serializable).",
    ),
]
Initial = Annotated[
    str | None,
    typer.Option(
        metavar="VALUE",
        help="What registers or a counter start at, or a bank's total: JSON or EDN.",
    ),
]
Promise = Annotated[
    str | None,
    typer.Option(
        metavar="KIND", help="For delivery and delay: at-most-once, at-least-once or exactly-once."
    ),
]
Ordered = Annotated[
    bool | None,
    typer.Option("--ordered", help="For delivery and delay: messages also keep their order."),
]
BoundMs = Annotated[
    float | None,
    typer.Option(metavar="N", help="For delay: how late a message may be, once faults are over."),
]
Stock = Annotated[
    int | None, typer.Option(metavar="N", help="For stock: the units that there were to sell.")
]
Burst = Annotated[
    int | None, typer.Option(metavar="N", help="For rate: the requests that may pass at once.")
]
Rate = Annotated[
    float | None, typer.Option(metavar="N", help="For rate: how many more may pass each second.")
]
SlackMs = Annotated[
    float | None,
    typer.Option(metavar="N", help="For rate and delay: how far a clock may be out. Default: 1."),
]
NegativeBalances = Annotated[
    bool | None, typer.Option("--negative-balances", help="For bank: an account may be overdrawn.")
]
TimeUnit = Annotated[
    str | None,
    typer.Option(
        metavar="UNIT", help="For rate and delay: the unit of the history's times: ns, us, ms or s."
    ),
]
Independent = Annotated[
    bool | None,
    typer.Option(help="Whether to split the history by key. Default: as its shape suggests."),
]
MemoryMb = Annotated[
    int, typer.Option(metavar="N", min=1, help="The memory for each file, in megabytes.")
]
OptionalOut = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Write a report to this folder.")
]


def check(
    files: Files,
    model: ModelName,
    consistency: Consistency = None,
    initial: Initial = None,
    promise: Promise = None,
    ordered: Ordered = None,
    bound_ms: BoundMs = None,
    stock: Stock = None,
    burst: Burst = None,
    rate: Rate = None,
    slack_ms: SlackMs = None,
    negative_balances: NegativeBalances = None,
    time_unit: TimeUnit = None,
    independent: Independent = None,
    seconds: Seconds = DEFAULT_SECONDS,
    memory_mb: MemoryMb = DEFAULT_MEMORY_MB,
    jobs: Jobs = None,
    out: OptionalOut = None,
    as_json: Json = False,
    stop_at_first: StopAtFirst = False,
) -> None:
    """Check recorded histories for linearizability, isolation or an invariant.

    Example: redquake check history.edn --model list-append --consistency serializable
    """
    from redquake.cli.publish import check_folder, publish
    from redquake_checkers import checking
    from redquake_checkers.elle.levels import ALIASES, DEFAULT_LEVEL
    from redquake_checkers.linearizability.model_file import load_model
    from redquake_checkers.readers import STDIN, read_value, source_name
    from redquake_checkers.time_units import check_unit

    check_unit(time_unit)
    if files.count(STDIN) > 1:
        raise UsageError("stdin (-) can be read only once")
    if out is not None:
        check_folder(out)
    start = None if initial is None else read_value(initial, "--initial")
    given = {
        "promise": promise,
        "ordered": ordered,
        "bound_ms": bound_ms,
        "stock": stock,
        "burst": burst,
        "rate": rate,
        "slack_ms": slack_ms,
        "negative_balances": negative_balances,
    }
    to_repeat = [] if initial is None else ["--initial", initial]
    if independent is not None:
        to_repeat.append("--independent" if independent else "--no-independent")
    for term, value in given.items():
        if value is not None:
            option = f"--{term.replace('_', '-')}"
            to_repeat += [option] if value is True else [option, str(value)]
    if time_unit is not None:
        to_repeat += ["--time-unit", time_unit]

    def unjudged(file: str, reason: str | None = None) -> CheckResult:
        result = CheckResult(name=source_name(file), verdict="unknown", operations=0, model=model)
        result.options, result.reason = to_repeat, reason
        level = consistency or DEFAULT_LEVEL
        result.consistency = ALIASES.get(level, level) if checker.transactional else None
        return result

    def judge(file: str) -> CheckResult:
        result = unjudged(file)
        started_s = time.monotonic()
        try:
            judgement = checking.check(
                file,
                chosen,
                consistency=consistency,
                initial=start,
                independent=independent,
                time_unit=time_unit,
                seconds=seconds,
                memory_mb=memory_mb,
                **terms,
            )
        except UsageError as error:
            result.error = str(error)
        else:
            for field in judgement.__struct_fields__:
                setattr(result, field, getattr(judgement, field))
        result.seconds = round(time.monotonic() - started_s, 3)
        return result

    with redirect_stdout(sys.stderr):  # a user's model may print
        chosen = load_model(Path(model), seconds) if model.endswith(".py") else model
        checker = checking.choose_checker(chosen, consistency, start)
        terms = checking.settle_terms(chosen, given)
        outcomes = []
        try:
            for file in files:
                outcomes.append(Outcome(judge(file)))
                if stop_at_first and outcomes[-1].result.verdict == "invalid":
                    break
        except KeyboardInterrupt:
            outcomes += [Outcome(unjudged(file, NOT_FINISHED)) for file in files[len(outcomes) :]]
    publish(outcomes, out, as_json)
