"""Faults in plain words."""

from typing import assert_never

from redquake_chaos.narrate.phrases import spoken_groups, spoken_holder, spoken_host, spoken_hosts
from redquake_checkers.witness import listed
from redquake_core.history import NS_PER_MS, spoken_time
from redquake_core.steps import (
    DISK_SYNC,
    SHARED,
    ClientCrash,
    ClockJump,
    Crash,
    Delay,
    DropReply,
    GracefulStop,
    LastingFault,
    Partition,
    Pause,
    PowerLoss,
    Reset,
)
from redquake_worlds.systems import System
from redquake_worlds.world import Strike


class FaultWords:
    def __init__(self, strike: Strike, system: System) -> None:
        self._strike = strike
        self._system = system
        self._hosts = spoken_hosts(strike.fault.hosts)

    def begins(self) -> str:
        who, timing = self._who(), self._timing()
        match fault := self._strike.fault:
            case Pause():
                return f"{who} {self._verb('is', 'are')} paused for {_lasting(fault)}{timing}"
            case ClientCrash() | Crash():
                return f"{who} {self._verb('crashes', 'crash')}{timing}"
            case GracefulStop():
                return f"{who} {self._verb('is', 'are')} told to stop (SIGTERM){timing}"
            case PowerLoss():
                return f"{who} {self._verb('loses', 'lose')} power{timing}"
            case ClockJump():
                way = "forward" if fault.by_ms > 0 else "back"
                by = spoken_time(abs(fault.by_ms) * NS_PER_MS)
                clock, jumps = self._verb("clock", "clocks"), self._verb("jumps", "jump")
                return f"the {clock} on {who} {jumps} {way} by {by}{timing}"
            case Partition():
                return f"{self._cut(fault)} for {_lasting(fault)}{timing}{self._bridge(fault)}"
            case Reset():
                what = "connection is" if self._strike.command else "connections are"
                return f"{self._hosts}'s {what} reset{timing}"
            case Delay():
                split = f", all but the first {fault.split_at} bytes" if fault.split_at else ""
                held_up = f"is held up in the network for {_lasting(fault)}{split}"
                return f"{self._delayed(fault)} {held_up}"
            case DropReply():
                ending = "is reset" if fault.then == "reset" else "goes silent"
                return f"{self._command()} runs, but its reply is lost: the connection {ending}"
            case _:
                assert_never(fault)

    def ends(self) -> tuple[str, str]:
        """A label for the timeline, and the words."""
        match fault := self._strike.fault:
            case Delay():
                return "arrives", f"{self._delayed(fault)} arrives at last"
            case Pause():
                return "wakes", f"{self._hosts} {self._verb('wakes', 'wake')} up"
            case Crash() | PowerLoss():
                return (
                    "restarts",
                    f"{self._hosts} {self._verb('restarts', 'restart')}{self._loss()}",
                )
        return "heals", f"the links of {self._hosts} heal, and what was held up arrives"

    def _verb(self, singular: str, plural: str) -> str:
        return plural if self._strike.fault.also else singular

    def _who(self) -> str:
        hosts, leaders = self._strike.fault.hosts, self._strike.leaders
        titled = [
            f"{spoken_holder(elected_role)} ({spoken_host(leader)})"
            for leader in leaders
            if leader in hosts and (elected_role := self._system.elected_role_of(leader))
        ]
        return listed([*titled, *spoken_groups(host for host in hosts if host not in leaders)])

    def _cut(self, fault: Partition) -> str:
        who, peers = self._who(), spoken_hosts(fault.peers) if fault.peers else "the others"
        return {
            "both": f"{who} {self._verb('is', 'are')} cut off from {peers}",
            "outbound": f"all that {who} {self._verb('sends', 'send')} to {peers} is held up",
            "inbound": f"all that is sent to {who} by {peers} is held up",
        }[fault.direction]

    def _bridge(self, fault: Partition) -> str:
        nodes, sides = self._system.names, {*fault.hosts, *fault.peers}
        bridges = [node for node in nodes if node not in sides]
        if len(bridges) != 1 or not fault.peers or not sides <= set(nodes):
            return ""
        return f"; {spoken_host(bridges[0])} still reaches both sides"

    def _loss(self) -> str:
        node = next(each for each in self._system.nodes if each.name == self._strike.fault.host)
        if node.program == "server" and node.settings.get("appendonly") != "yes":
            return ", with no data"
        if isinstance(self._strike.fault, PowerLoss):
            return ", with only what had reached the disk"
        return ""

    def _timing(self) -> str:
        fault, command = self._strike.fault, self._strike.command
        if fault.trigger is None:
            return ""
        if command == DISK_SYNC:
            return ", in the middle of a write to disk"
        if fault.hosts == (self._strike.sender,):
            verb = "calls" if self._strike.receiver == SHARED else "sends"
            return f", just {fault.trigger.when} it {verb} {command}"
        return f", just as {self._command()} sets out"

    def _command(self) -> str:
        strike = self._strike
        words = f"{spoken_host(strike.sender or strike.fault.host)}'s {strike.command}"
        if len(self._system.nodes) > 1 and strike.receiver:
            return f"{words} to {spoken_host(strike.receiver)}"
        return words

    def _delayed(self, fault: Delay) -> str:
        return (
            self._command() if fault.trigger.when == "before" else f"the reply to {self._command()}"
        )


def _lasting(fault: LastingFault) -> str:
    return spoken_time(fault.duration_ms * NS_PER_MS)
