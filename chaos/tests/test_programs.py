"""Programs as clients. Most here are shell scripts, which start in no time."""

import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pytest

import redquake as rq
from redquake_chaos.actors.messages import Answer, Call, Effect, Output
from redquake_chaos.actors.program.process import ProgramProcess
from redquake_chaos.actors.program.protocol import Malformed, message_in
from redquake_chaos.execute.setup import Setup
from redquake_core.chaos import ChaosStory, Settings
from redquake_core.errors import UsageError
from redquake_core.history import EFFECT, NS_PER_MS
from redquake_core.steps import ClientCrash, Crash, GracefulStop, Operation, Pause, Trigger
from redquake_worlds.options import WorldOptions
from redquake_worlds.process.descendants import numbered_in
from redquake_worlds.registry import open_world
from testkit.processes import wait_until

YES = """echo 'redquake {"ok": true}'"""
CLI = 'redis-cli -u "$REDIS_URL"'
ACQUIRE = Call(7, "acquire", (), {})


def script(text, **options):
    return rq.program(["sh", "-c", text], **options)


def answering(action=YES, before=""):
    return script(f"{before}\nwhile read -r line; do {action}; done")


def do(operation, client=0, gap_ms=0):
    return Operation(client=client, do=operation, gap_ms=gap_ms)


def run(scenario, *steps, clients=1, to_the_end=False):
    story = ChaosStory(scenario="", seed=0, settings=Settings(clients=clients), steps=steps)
    world = open_world(WorldOptions("local"))
    return Setup(scenario, world, to_the_end=to_the_end).run(story)


def custom(client, operations=("poke",), **options):
    return rq.scenario(client, operations, invariant=True, **{"system": "none", **options})


def endings(ran):
    return [e for e in ran.recording.history if e.process != "nemesis" and e.type != "invoke"]


def records(ran):
    return [each.value["value"] for each in ran.recording.history if each.f == EFFECT]


def running_with(word):
    def command_line(pid):
        try:
            return Path(f"/proc/{pid}/cmdline").read_bytes()
        except OSError:
            return b""

    return [pid for pid in numbered_in("/proc") if os.fsencode(word) in command_line(pid)]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('redquake {"ok": false}', Answer(7, False)),
        ('  redquake{"ok":true} ', Answer(7, True)),
        ('redquake {"record": "done", "value": 17}', Effect("done", 17)),
        ("redquake is testing me", Output("redquake is testing me")),
        ('{"ok": true}', Output('{"ok": true}')),
    ],
)
def test_lines(line, message):
    assert message_in(line, ACQUIRE) == message


@pytest.mark.parametrize(
    ("line", "why"),
    [
        ("redquake { ok: true }", "one JSON object"),
        ("redquake undefined", "one JSON object"),
        ("redquake {}", "a call with no result"),
        ('redquake {"ok": true, "error": "x"}', "just one of"),
        ('redquake {"ok": "false"}', "true or false"),
        ('redquake {"ok": null}', "true or false"),
        ('INFO redquake {"record": "done", "value": 1}', "must begin the line"),
    ],
)
def test_malformed_lines(line, why):
    with pytest.raises(Malformed, match=why):
        message_in(line, ACQUIRE)


def test_a_lock_that_says_yes_to_all_has_two_holders():
    scenario = rq.lock_scenario(answering(), lease_s=60, system="none")
    assert run(scenario, do("acquire"), do("acquire", 1), clients=2).anomalies == ["two-holders"]


ECHO = (
    """echo "redquake {\\"record\\": \\"call\\", \\"value\\": $line}"; case $line in """
    """*receive*|*read*|*stored*|*left*) echo 'redquake {"ok": 4}';; """
    f"""*) {YES};; esac"""
)


@pytest.mark.parametrize(
    ("make", "operations", "calls"),
    [
        (
            lambda p, **o: rq.lock_scenario(p, 60, **o),
            ["acquire", "extend", "release"],
            [{"do": "acquire"}, {"do": "release"}],
        ),
        (
            lambda p, **o: rq.semaphore_scenario(replace(p, answers=("extend",)), 2, 60, **o),
            ["acquire", "extend"],
            [{"do": "acquire"}, {"do": "extend"}],
        ),
        (
            lambda p, **o: rq.queue_scenario(replace(p, answers=("ack",)), lease_s=1, **o),
            ["send", "receive"],
            [{"do": "send", "value": "1"}, {"do": "receive"}, {"do": "ack", "value": 4}],
        ),
        (
            lambda p, **o: rq.delay_scenario(p, delays_s=[2], **o),
            ["send after 2s"],
            [{"do": "send", "value": "1", "delay_s": 2}],
        ),
        (
            lambda p, **o: rq.sale_scenario(p, 3, **o),
            ["buy"],
            [{"do": "open", "value": 3}, {"do": "buy", "value": "1"}],
        ),
        (
            lambda p, **o: rq.rate_limit_scenario(p, burst=1, rate=1, **o),
            ["request"],
            [{"do": "allow"}],
        ),
        (
            lambda p, **o: rq.cache_scenario(p, 1, **o),
            ["write", "read"],
            [{"do": "write", "value": 1}, {"do": "read"}],
        ),
        (
            lambda p, **o: custom(p, ["add(value)"], values={"add": [[5]]}, setup=True, **o),
            ["add"],
            [{"do": "setup"}, {"do": "add", "value": [5]}],
        ),
    ],
    ids=["lock", "semaphore", "queue", "delay", "sale", "limit", "cache", "custom"],
)
def test_what_each_kind_of_scenario_sends(make, operations, calls):
    assert records(run(make(answering(ECHO), system="none"), *map(do, operations))) == calls


def test_the_invariant_is_sent_the_records():
    record = """echo 'redquake {"record": "charge", "value": 1}'"""
    twice = """*'[1, 1]'*) echo 'redquake {"ok": false}'"""
    scenario = custom(answering(f"case $line in {twice};; *) {record}; {YES};; esac"))
    assert run(scenario, do("poke"), to_the_end=True).anomalies == []
    assert run(scenario, do("poke"), do("poke"), to_the_end=True).anomalies == ["invariant"]


def test_an_error_leaves_the_outcome_unknown():
    [ending] = endings(run(custom(answering("""echo 'redquake {"error": "why"}'""")), do("poke")))
    assert (ending.type, ending.error) == ("info", "why")


def test_a_slow_start_is_no_part_of_an_operation():
    ran = run(custom(answering(before="sleep 1")), do("poke"))
    invoke, ending = ran.recording.history
    assert invoke.time > 1000 * NS_PER_MS
    assert ending.type == "ok"


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (rq.program("no-such-program"), "as it started.*cannot run no-such-program"),
        (script("echo oh dear >&2; exit 3"), "as it started, with exit status 3.*oh dear"),
        (answering("printf last; exit 0"), "ended with no fault.*last"),
        (answering("echo before; echo 'redquake {ok}'"), "printed 'redquake {ok}'.*before"),
        (answering(before=YES), "no call awaits"),
        (answering("echo hm"), 'has not answered {"do": "poke"}.*hm'),
        (script("echo deaf; sleep 600"), "has not read its stdin.*deaf"),
    ],
)
def test_a_program_that_cannot_be_used(program, message, monkeypatch):
    monkeypatch.setattr("redquake_chaos.actors.program.actor._SHARE_OF_PATIENCE", 1 / 400)
    with pytest.raises(UsageError, match="(?s)" + message):
        run(custom(program), do("poke"))


@pytest.mark.parametrize(
    "command", ["", "a 'b", "a | b", "a\xa0b", "A=1 node x.js", [], 5, ["a\0"]]
)
def test_bad_commands(command):
    with pytest.raises(UsageError, match="command"):
        rq.program(command)


def test_a_record_needs_no_flush_and_outlives_a_crash(tmp_path):
    code = """import sys; input(); print('redquake {"record": "x", "value": 1}'); input()"""
    scenario = custom(rq.program([sys.executable, "-IS", "-c", code]))
    assert records(run(scenario, do("poke"), ClientCrash(host="client-0", gap_ms=1000))) == [1]


def daemon(tmp_path):
    """It leaves its parent, its session and its environment, and notes the time again and again."""
    (path := tmp_path / "daemon.sh").write_text(
        f"redis-cli -u $1 INCR n\nwhile :; do date +%s%3N >> {tmp_path}/beats; sleep 0.05; done\n"
    )
    return f'(env -i PATH="$PATH" setsid sh {path} "$REDIS_URL" &)'


def beats_ms(tmp_path):
    return list(map(int, (tmp_path / "beats").read_text().split()))


@pytest.mark.slow
@pytest.mark.parametrize("language", ["shell", "python"])
def test_a_daemon_is_part_of_its_client(language, tmp_path, need):
    need("redis-cli")
    spawn = f"{daemon(tmp_path)}; until [ -s {tmp_path}/beats ]; do sleep 0.05; done"
    if language == "shell":
        scenario = custom(answering(YES, before=spawn), system="single")
    else:
        poke = {"poke": lambda: subprocess.call(spawn, shell=True)}
        scenario = rq.scenario(lambda env: None, poke, invariant=lambda: True)
    pause = Pause(host="client-0", duration_ms=1000, gap_ms=1000)
    crash = ClientCrash(host="client-0", gap_ms=1500)
    wait = Pause(host="client-0", duration_ms=1, gap_ms=1000)
    ran = run(scenario, do("poke"), pause, crash, wait)
    ended_ms, beats = time.time() * 1000, beats_ms(tmp_path)
    assert ("client-0", "server", "INCR") in [each[1:] for each in ran.recording.commands]
    assert max(after - before for before, after in pairwise(beats)) >= 900
    assert ended_ms - beats[-1] >= 900
    assert not running_with(tmp_path / "daemon.sh")


@pytest.mark.slow
@pytest.mark.parametrize("language", ["toml", "py"])
def test_nothing_outlives_redquake(language, tmp_path, need):
    need("redis-cli")
    command = ["sh", "-c", f"{daemon(tmp_path)}; sleep 600"]
    (tmp_path / "s.toml").write_text(
        f'format = 1\n[scenario.s]\nclaim = "lock"\nlease_s = 1\nprogram = {json.dumps(command)}\n'
    )
    (tmp_path / "s.py").write_text(
        "import redquake, subprocess\n"
        f"s = redquake.lock_scenario(lambda env: subprocess.run({command}), 1)\n"
    )
    words = [sys.executable, "-m", "redquake", "chaos", f"s.{language}", "--on", "local"]
    with subprocess.Popen(words, cwd=tmp_path) as process:
        try:
            wait_until((tmp_path / "beats").exists)
        finally:
            process.send_signal(signal.SIGKILL)
    wait_until(lambda: not running_with(tmp_path / "daemon.sh"))
    assert not running_with(tmp_path / "daemon.sh")


def test_a_crash_between_two_commands_loses_a_workers_job(need):
    need("redis-cli")
    enqueue = answering(f"{CLI} RPUSH jobs $(echo $line | tr -dc 0-9); {YES}")
    done = """echo "redquake {\\"record\\": \\"done\\", \\"value\\": $job}\""""
    work = script(
        f'while :; do job=$({CLI} BLPOP jobs 0 | tail -1); {CLI} GET "$job"; {done}; done'
    )
    scenario = rq.worker_scenario(enqueue, work, workers=1, recovers_within_s=1)
    crash = ClientCrash(host="worker-0", trigger=Trigger(command="GET"))
    assert run(scenario, crash, do("enqueue"), to_the_end=True).anomalies == ["lost"]


def test_a_worker_that_is_short_of_cpu_has_not_lost_its_job(tmp_path):
    job = tmp_path / "job"
    work = (
        "import os, time\n"
        f"while not os.path.exists({str(job)!r}): time.sleep(0.02)\n"
        "until = time.monotonic() + 1.6\n"
        "while time.monotonic() < until: os.sched_yield()\n"
        """print('redquake {"record": "done", "value": 1}'); input()"""
    )
    programs = answering(f"touch {job}; {YES}"), rq.program([sys.executable, "-IS", "-c", work])
    scenario = rq.worker_scenario(*programs, workers=1, recovers_within_s=1, system="none")
    ran = run(scenario, do("enqueue"), to_the_end=True)
    assert (ran.judgement.verdict, endings(ran)[-1].value["undone"]) == ("valid", {})


def test_a_program_can_connect_however_late_its_pid_is_heard(need, monkeypatch):
    need("redis-cli")
    hear = ProgramProcess._hear_subreaper

    def hear_late(process, line):
        process._outside.call_later(0.2, lambda: process._has_exited or hear(process, line))

    monkeypatch.setattr(ProgramProcess, "_hear_subreaper", hear_late)
    program = answering(before=f"{CLI} INCR n")
    commands = run(custom(program, system="single"), do("poke")).recording.commands
    assert ("client-0", "server", "INCR") in [each[1:] for each in commands]


def test_a_graceful_stop_is_a_sigterm():
    goodbye = """echo 'redquake {\\"record\\": \\"x\\", \\"value\\": 15}'"""
    work = script(f'trap "{goodbye}; exit" TERM; sleep 600 & wait')
    scenario = rq.worker_scenario(answering(), work, workers=1, system="none")
    assert records(run(scenario, GracefulStop(host="worker-0"), do("enqueue", gap_ms=500))) == [15]


def test_a_server_of_ones_own_is_killed_and_keeps_its_folder(need):
    command = need("redis-server") + " --bind {host} --port {port} --save '' --appendonly "
    action = f"""echo "redquake {{\\"ok\\": $({CLI} INCR n)}}\""""

    def counts(on_disk):
        system = rq.server(command + on_disk, ready="redis-cli -h {host} -p {port} PING")
        crash = Crash(host="server", duration_ms=50, gap_ms=500)
        steps = do("poke"), crash, do("poke", gap_ms=100)
        return [
            each.value for each in endings(run(custom(answering(action), system=system), *steps))
        ]

    assert counts("yes") == [1, 2]
    assert counts("no") == [1, 1]


def test_a_server_needs_a_port_and_a_program():
    with pytest.raises(UsageError, match=r"needs \{port\}"):
        rq.server("broker")
    scenario = custom(answering(), system=rq.server("no-such-broker {port}"))
    assert (
        "cannot run no-such-broker" in Setup(scenario, open_world(WorldOptions("local"))).obstacle
    )
