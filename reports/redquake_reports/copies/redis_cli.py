"""A conformance finding as shell lines that run redis-cli, on keys of their own."""

import shlex
from collections.abc import Iterator
from itertools import pairwise
from urllib.parse import parse_qsl, unquote, urlsplit

from redquake_core.conformance import ConformanceFinding
from redquake_core.text import hide_passwords
from redquake_reference.wire.inline import join_words
from redquake_reports.copies.reproduction import CLEARS_THE_SERVER, MASK
from redquake_reports.shell import here_document, quoted, shell_line

Words = tuple[bytes, ...]

_SUBSCRIBES = (b"SUBSCRIBE", b"PSUBSCRIBE", b"SSUBSCRIBE")
_TLS_OPTIONS = {"ssl_ca_certs": "--cacert", "ssl_certfile": "--cert", "ssl_keyfile": "--key"}
_FIRST_DESCRIPTOR = 10

_FREE_PORT = "import socket; print(socket.create_server(('127.0.0.1', 0)).getsockname()[1])"
# `send` returns once a reply has come, or after 1.5 s if the command blocks.
_LABEL_AND_SEND = r"""seen=$(mktemp)
label() { while IFS= read -r line; do printf '%s< %s\n' "$1" "$line"; echo >>"$seen"; done; }
send() {
  : >"$seen"; printf '%s> %s\n' "$1" "$2"; printf '%s\n' "$2" >&"$((10 + $1))"
  for _ in {1..150}; do sleep 0.01; [ -s "$seen" ] && break; done
}"""


def obstacle(finding: ConformanceFinding, options: list[str]) -> str | None:
    """Why redis-cli cannot show this finding, if it cannot."""
    steps, commands = finding.steps, _commands(finding)
    if finding.race:
        return "the commands must reach the server together"
    if len(commands) != len(steps):
        return "these steps need more than plain commands"
    if any(step.pipelined or step.split_at or step.inline for step in steps):
        return "it matters how the bytes are sent"
    if _as_printed(finding.expected) == _as_printed(finding.actual):
        return "it prints both replies alike"
    if finding.expected.startswith("a wait of"):
        return "it does not time a reply"
    listening = set()
    for step, command in zip(steps, commands, strict=True):
        if step.client in listening:
            return "it sends nothing more once it has subscribed"
        if command[0].upper() == b"QUIT":
            return "it keeps QUIT to itself"
        if command[0].upper() in _SUBSCRIBES:
            listening.add(step.client)
    if MASK in dict(pairwise(options)).get("--start", ""):
        return "the command that starts the target has a password in it"
    return None


def redis_cli_lines(finding: ConformanceFinding, options: list[str]) -> list[str]:
    """`options` are those of `redquake replay`, which name the target."""
    values = dict(pairwise(options))
    url = hide_passwords(values["--target"]) if "--target" in values else None
    cli = "redis-cli --no-raw " + (shell_line(_address(url)) if url else '-p "$port"')
    notes = [CLEARS_THE_SERVER] if "--disposable" in options else []
    if url and MASK in url:
        notes.append("# First put the password in REDISCLI_AUTH.")
    commands = _commands(finding)
    tidy_up = list(map(join_words, _tidy_up(finding)))
    tidying = here_document(f"{cli} >/dev/null", tidy_up) if tidy_up else []
    if _needs_turns(finding):
        script = [*_in_turns(finding, cli), *tidying]
    else:
        script = [*here_document(cli, list(map(join_words, commands))), *tidying]
        if url:
            return [*notes, *script]
    if not url:
        script = [*_start(values.get("--start", "redquake serve --port {port}")), *script]
    return [*notes, *here_document("bash", script)]


def _commands(finding: ConformanceFinding) -> list[Words]:
    return [tuple(word.encode("latin-1") for word in command) for command in finding.sent]


def _as_printed(reply: str) -> str:
    return reply.replace("(nil array)", "(nil)").replace("(push) ", "")


def _needs_turns(finding: ConformanceFinding) -> bool:
    """One redis-cli reading plain lines can neither pause nor give up on a reply."""
    return (
        finding.severity == "hang"
        or len({step.client for step in finding.steps}) > 1
        or any(step.gap_ms for step in finding.steps)
        or any(map(_may_wait, _commands(finding)))
    )


def _may_wait(command: Words) -> bool:
    # Here, as the engine would be a third of the time that every command takes to start.
    from redquake_reference.engine import Flag, find_command

    entry = find_command(command)
    return command[0].upper() in _SUBSCRIBES or (entry is not None and Flag.BLOCKS in entry.flags)


def _in_turns(finding: ConformanceFinding, cli: str) -> Iterator[str]:
    """One redis-cli for each connection, each fed through a descriptor of its own."""
    yield from _LABEL_AND_SEND.splitlines()
    for client in sorted({step.client for step in finding.steps}):
        descriptor = _FIRST_DESCRIPTOR + client
        yield f"exec {descriptor}> >(exec {cli} > >(label {client}) 2>&1); clients+=($!)"
    for step, command in zip(finding.steps, _commands(finding), strict=True):
        if step.gap_ms:
            yield f"sleep {step.gap_ms / 1000:g}"
        yield f"send {step.client} {shlex.quote(join_words(command))}"
    yield 'sleep 0.5; kill "${clients[@]}" 2>/dev/null; rm "$seen"'


def _start(template: str) -> list[str]:
    words = ('"$port"'.join(map(_part, word.split("{port}"))) for word in shlex.split(template))
    return [
        f'port=$(python3 -c "{_FREE_PORT}")',
        f"""{" ".join(word or "''" for word in words)} >/dev/null &""",
        "server=$!; trap 'kill $server 2>/dev/null' EXIT",
        'until redis-cli -p "$port" PING &>/dev/null; do kill -0 $server || exit; sleep 0.1; done',
    ]


def _part(text: str) -> str:
    return text and quoted(text)


def _address(url: str) -> list[str]:
    """The options of redis-cli. Its own -u knows neither sockets nor certificates."""
    parts = urlsplit(url)
    query = dict(parse_qsl(parts.query))
    if parts.scheme == "unix":
        words, database = ["-s", unquote(parts.path)], query.get("db")
    else:
        words = ["-h", parts.hostname or "", *(["-p", str(parts.port)] if parts.port else [])]
        database = query.get("db", parts.path.removeprefix("/"))
    if database:
        words += ["-n", database]
    if parts.username and parts.password:
        words += ["--user", unquote(parts.username)]
    if parts.scheme == "rediss":
        words.append("--tls")
        words += [
            word
            for name in query
            if name in _TLS_OPTIONS
            for word in (_TLS_OPTIONS[name], query[name])
        ]
        if query.get("ssl_cert_reqs", "").lower() == "none":
            words.append("--insecure")
    return words


def _tidy_up(finding: ConformanceFinding) -> Iterator[Words]:
    """Delete the keys, which are the words that took a prefix, in each database that is named."""
    commands = _commands(finding)
    deletions = dict.fromkeys(
        (b"DEL", sent)
        for step, command in zip(finding.steps, commands, strict=True)
        for bare, sent in zip(step.command, command, strict=False)
        if bare.encode("latin-1") != sent
    )
    yield from deletions
    databases = dict.fromkeys(
        word
        for command in commands
        if command[0].upper() in (b"SELECT", b"MOVE", b"COPY", b"SWAPDB")
        for word in command[1:]
        if word.isdigit()
    )
    for database in databases:
        yield (b"SELECT", database)
        yield from deletions
