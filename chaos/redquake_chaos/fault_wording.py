"""Faults in plain words."""

from typing import assert_never

from redquake_core.history import NS_PER_MS, spoken_time
from redquake_core.steps import ClientCrash, Delay, DropReply, Partition, Pause, Reset
from redquake_worlds.world import Strike


def spoken_host(host: str) -> str:
    """Such as "client 0" or "the server"."""
    return host.replace("-", " ") if host[-1].isdigit() else f"the {host}"


def fault_begins(strike: Strike) -> str:
    who = spoken_host(strike.host)
    match fault := strike.fault:
        case Pause():
            return f"{who} is paused for {_lasting(fault)}{_timing(strike)}"
        case ClientCrash():
            return f"{who} crashes{_timing(strike)}"
        case Partition():
            peers = " and ".join(map(spoken_host, fault.peers)) or "the others"
            cut = {
                "both": f"{who} is cut off from {peers}",
                "outbound": f"all that {who} sends to {peers} is held up",
                "inbound": f"all that is sent to {who} by {peers} is held up",
            }[fault.direction]
            return f"{cut} for {_lasting(fault)}{_timing(strike)}"
        case Reset():
            what = "connection is" if strike.command else "connections are"
            return f"{who}'s {what} reset{_timing(strike)}"
        case Delay():
            split = f", all but the first {fault.split_at} bytes" if fault.split_at else ""
            return (
                f"{_delayed(strike, fault)} is held up in the network for {_lasting(fault)}{split}"
            )
        case DropReply():
            ending = "is reset" if fault.then == "reset" else "goes silent"
            return f"{_command(strike)} runs, but its reply is lost: the connection {ending}"
        case _:
            assert_never(fault)


def fault_ends(strike: Strike) -> tuple[str, str]:
    """A label for the timeline, and the words."""
    who = spoken_host(strike.host)
    if isinstance(strike.fault, Delay):
        return "arrives", f"{_delayed(strike, strike.fault)} arrives at last"
    if isinstance(strike.fault, Pause):
        return "wakes", f"{who} wakes up"
    return "heals", f"{who}'s links heal, and what was held up arrives"


def _lasting(fault: Pause | Partition | Delay) -> str:
    return spoken_time(fault.duration_ms * NS_PER_MS)


def _timing(strike: Strike) -> str:
    if strike.fault.cue is None:
        return ""
    if strike.host == strike.sender:
        return f", just {strike.fault.cue.when} it sends {strike.command}"
    return f", just as {_command(strike)} sets out"


def _command(strike: Strike) -> str:
    return f"{spoken_host(strike.sender or strike.host)}'s {strike.command}"


def _delayed(strike: Strike, fault: Delay) -> str:
    return _command(strike) if fault.cue.when == "before" else f"the reply to {_command(strike)}"
