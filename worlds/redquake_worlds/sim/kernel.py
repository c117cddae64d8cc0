"""Runs one client's processes in lock step with the simulation: one at a time, and in no time.

The other side is `runtime`. While the simulation does anything else, every process stands still,
waiting on its channel.
"""

import os
import select
import signal
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from time import monotonic
from typing import Any, NoReturn

from redquake_core.errors import UsageError
from redquake_worlds.net.channel import Channel
from redquake_worlds.sim import syscalls
from redquake_worlds.sim.host import SimHost
from redquake_worlds.sim.sockets import ClientSockets

PATIENCE_S = 15.0  # of real time, for a process that neither waits nor gets any CPU time

_WORK_OF_A_FORK = 80  # in turns
_MAX_PROCESSES = 64
_TURNS_AN_INSTANT = 2000  # processes that only ever wake each other must still let time pass
_BUSY_DELAY_NS = 10_000_000

# Gets a message, and for a request a function that takes the reply, now or later.
Hear = Callable[[Any, Callable[[object], None] | None], None]


class Unsimulable(UsageError):
    """A client did what no simulation can follow. That is never a finding."""


@dataclass(eq=False)
class _Process:
    pid: int
    channel: Channel
    parent: "_Process | None"
    group: int
    real_pid: int | None = None  # until a child has said what it is
    is_idle: bool = True
    is_stopped: bool = False
    has_news: bool = True
    timer_ns: int | None = None
    signals: list[int] = field(default_factory=list)
    ended: list[tuple[int, int]] = field(default_factory=list)
    messages: list[object] = field(default_factory=list)


class Kernel:
    group = None  # no real socket is its own

    def __init__(
        self,
        host: SimHost,
        hear: Hear,
        on_exit: Callable[[int], None],
        add_work: Callable[[int], None],
    ) -> None:
        """`on_exit` gets the exit code of the first process, if that ends by itself."""
        self._loop = host.loop
        self._scheduler = host.loop.network.scheduler
        self._hear = hear
        self._on_exit = on_exit
        self._add_work = add_work
        self._processes: dict[int, _Process] = {}
        self._next_pid = syscalls.FIRST_PID + host.random.randrange(10**9)
        self._now_ns = self._scheduler.now_ns  # its processes' clocks run a little ahead
        self._is_run_due = False
        self._turns = self._turns_began_ns = 0
        self.sockets = ClientSockets(host.loop, self._wake_all)
        # As on real machines, no two clocks agree to the nanosecond.
        epoch_ns = host.epoch_ns + host.random.randrange(100_000)
        seed = str(host.random.random())
        self.start = syscalls.Start(seed, host.loop.name, self._next_pid, self._now_ns, epoch_ns)

    def attach(self, channel: Channel, real_pid: int) -> None:
        """The first process, which was given `start` and is running."""
        self._first = process = self._add(channel, None)
        process.real_pid, process.is_idle = real_pid, False
        self._loop.adopt(self)
        self._add_work(_WORK_OF_A_FORK)
        self._loop.call_soon(self._serve, process)

    def send(self, message: object) -> None:
        self._send_to(self._first, message)

    def send_signal(self, number: int) -> None:
        self._kill(self._first.pid, number)

    def pause(self) -> None:
        """Its turns come through its host's loop, which has paused."""

    resume = pause

    def kill(self) -> None:
        processes, self._processes = self._processes.values(), {}
        for process in processes:
            process.channel.send(syscalls.Die())
        for process in processes:
            self._until_gone(process)
        self.sockets.close()

    close = kill

    def _add(self, channel: Channel, parent: _Process | None) -> _Process:
        pid, self._next_pid = self._next_pid, self._next_pid + 1
        self._processes[pid] = _Process(pid, channel, parent, parent.group if parent else pid)
        return self._processes[pid]

    def _send_to(self, process: _Process, message: object) -> None:
        process.messages.append(message)
        self._wake(process)

    def _wake_all(self, but: _Process | None = None) -> None:
        for process in self._processes.values():
            if process is not but:
                self._wake(process)

    def _wake(self, process: _Process) -> None:
        process.has_news = True
        if not self._is_run_due:
            self._is_run_due = True
            self._loop.call_soon(self._run)

    def _on_timer(self, process: _Process, time_ns: int) -> None:
        if process.timer_ns == time_ns:
            process.timer_ns = None
            self._wake(process)

    def _run(self) -> None:
        now_ns = self._scheduler.now_ns
        self._turns = self._turns + 1 if now_ns == self._turns_began_ns else 0
        self._turns_began_ns = now_ns
        if self._turns > _TURNS_AN_INSTANT:
            self._loop.call_at_ns(now_ns + _BUSY_DELAY_NS, self._run)
            return
        self._is_run_due = False
        for process in list(self._processes.values()):
            if not self._loop.awake:
                self._wake(process)
            elif process.has_news and process.is_idle and not process.is_stopped:
                self._now_ns = max(self._now_ns, now_ns)
                turn = syscalls.Turn(self._now_ns, process.signals, process.ended, process.messages)
                process.signals, process.ended, process.messages = [], [], []
                process.has_news = process.is_idle = False
                self._reply(process, turn)

    def _reply(self, process: _Process, reply: object) -> None:
        if process.pid in self._processes:
            process.channel.send(reply)
            self._serve(process)

    def _serve(self, process: _Process) -> None:
        """Until it is idle, has ended, or waits for a reply that comes later."""
        while process.pid in self._processes:
            self._await_call(process)
            messages = process.channel.messages
            while type(messages[0]) is syscalls.Notice:
                self._hear(messages.popleft().message, None)
            if type(messages[0]) is syscalls.Sent:
                self._hear(messages[0], None)
            self.sockets.flush()  # which may set off a fault
            if not self._loop.awake:
                self._loop.when_awake(self._serve, process)
                return None
            self._add_work(1)
            match call := messages.popleft():
                case syscalls.Idle():
                    return self._go_idle(process, call)
                case syscalls.Exit(status):
                    return self._end(process, status)
                case syscalls.Refusal(what, place):
                    self._refuse(what + place)
                case syscalls.Request(message):
                    return self._hear(message, partial(self._reply_soon, process))
            reply = self._carry_out(process, call)
            if process.pid in self._processes:
                process.channel.send(reply)
        return None

    def _reply_soon(self, process: _Process, reply: object) -> None:
        self._loop.call_soon(self._reply, process, reply)

    def _carry_out(self, process: _Process, call: object) -> object:
        match call:
            case syscalls.Connect():
                return self.sockets.connect(call, process.channel.fds.popleft())
            case syscalls.Post(number, message):
                self._loop.call_soon(
                    self._hear,
                    message,
                    lambda reply: self._send_to(process, syscalls.Posted(number, reply)),
                )
            case syscalls.Sent():
                return self._scheduler.now_ns
            case syscalls.SocketState(inode):
                return self.sockets.state(inode)
            case syscalls.Fork():
                if len(self._processes) >= _MAX_PROCESSES:
                    self._refuse(f"started more than {_MAX_PROCESSES} processes")
                child = self._add(Channel(process.channel.fds.popleft()), process)
                self._wake(child)
                self._add_work(_WORK_OF_A_FORK)
                return child.pid
            case syscalls.Kill(pid, number):
                return self._kill(pid or -process.group, number)
            case syscalls.Group(pid, new) if member := self._processes.get(pid):
                member.group = new or member.group
                return member.group
        return None

    def _go_idle(self, process: _Process, idle: syscalls.Idle) -> None:
        process.is_idle, self._now_ns = True, max(self._now_ns, idle.now_ns)
        if idle.until_ns != process.timer_ns:
            process.timer_ns = idle.until_ns
            if idle.until_ns is not None:
                self._loop.call_at_ns(idle.until_ns, self._on_timer, process, idle.until_ns)
        if idle.has_run:
            self._wake_all(but=process)
        if process.has_news:
            self._wake(process)

    def _kill(self, pid: int, number: int) -> bool:
        targets = [each for each in self._processes.values() if pid in (each.pid, -each.group)]
        for target in targets:
            if number == signal.SIGKILL:
                target.channel.send(syscalls.Die())
                self._end(target, number)
            elif number in (signal.SIGSTOP, signal.SIGCONT):
                target.is_stopped = number == signal.SIGSTOP
            elif number:
                target.signals.append(number)
            self._wake(target)
        return bool(targets)

    def _end(self, process: _Process, status: int) -> None:
        del self._processes[process.pid]
        self._until_gone(process)
        if process.parent is None:
            self._loop.call_soon(self._on_exit, os.waitstatus_to_exitcode(status))
        else:
            process.parent.ended.append((process.pid, status))
            process.parent.signals.append(signal.SIGCHLD)
        self.sockets.flush()
        self._wake_all()

    def _until_gone(self, process: _Process) -> None:
        with suppress(EOFError):
            while _is_readable(process.channel, PATIENCE_S):
                process.channel.read()
        process.channel.close()

    def _await_call(self, process: _Process) -> None:
        """A process that is slow for want of a CPU is given the time that it lacked."""
        channel, messages = process.channel, process.channel.messages
        stalls: list[syscalls.Stalled] = []
        deadline_s, is_asked = monotonic() + PATIENCE_S / 3, False
        while not messages:
            if not _is_readable(channel, deadline_s - monotonic()):
                if is_asked:
                    self._give_up(process, "")
                _send_real_signal(process, signal.SIGURG)
                deadline_s, is_asked = monotonic() + PATIENCE_S, True
                continue
            try:
                channel.read()
            except EOFError:  # it crashed in native code, or another program killed it
                messages.append(syscalls.Exit(signal.SIGSEGV))
            while messages and type(messages[0]) in (syscalls.Forked, syscalls.Stalled):
                if type(message := messages.popleft()) is syscalls.Forked:
                    process.real_pid = message.real_pid
                    continue
                stalls = [] if message.is_in_debugger else [*stalls, message]
                if _is_stuck(stalls):
                    self._give_up(process, message.place)
                deadline_s, is_asked = monotonic() + PATIENCE_S / 3, False

    def _give_up(self, process: _Process, place: str) -> NoReturn:
        _send_real_signal(process, signal.SIGKILL)
        self._refuse(f"spins, or blocks on something outside the simulation{place}")

    def _refuse(self, what: str) -> NoReturn:
        raise Unsimulable(f"{self._loop.name} {what}; code that needs this can run --on local")


def _send_real_signal(process: _Process, number: int) -> None:
    if process.real_pid is not None:
        with suppress(ProcessLookupError):
            os.kill(process.real_pid, number)


def _is_readable(channel: Channel, timeout_s: float) -> bool:
    watcher = select.poll()
    watcher.register(channel, select.POLLIN)
    return bool(watcher.poll(max(timeout_s, 0) * 1000))


def _is_stuck(stalls: list[syscalls.Stalled]) -> bool:
    if len(stalls) < 3:
        return False
    is_blocked = stalls[-1].cpu_s - stalls[-3].cpu_s < PATIENCE_S / 200
    return is_blocked or stalls[-1].cpu_s - stalls[0].cpu_s > PATIENCE_S / 2
