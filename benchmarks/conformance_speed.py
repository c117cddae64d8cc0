"""Commands compared a second, as a ratio to the round trips of one bare Python connection.

    python benchmarks/conformance_speed.py [--seconds 30] [--jobs N] [--server redis-server]

The search is a default one under --start, and its time includes starting and probing. The bare
connection sends SET and GET in turn to the same program, before and after the search.
"""

import argparse
import socket
import sys
import time

from redquake_conformance.conform import Plan, conform
from redquake_conformance.setup.opening import TargetSpec
from redquake_conformance.target.process import TargetProcess
from redquake_core.cores import usable_cores
from redquake_reference.wire import encode_command

TARGET_RATIO = 0.4
BARE_SECONDS = 2.0


def round_trips_a_second(start: str) -> float:
    process = TargetProcess(start)
    requests = [encode_command(each) for each in ((b"SET", b"k", b"a"), (b"GET", b"k"))]
    try:
        endpoint = process.start().endpoint
        assert isinstance(endpoint, tuple)
        with socket.create_connection(endpoint) as connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            count, began_s = 0, time.monotonic()
            while (took_s := time.monotonic() - began_s) < BARE_SECONDS:
                for request in requests * 50:
                    connection.sendall(request)
                    connection.recv(64)
                count += 100
            return count / took_s
    finally:
        process.stop()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--jobs", type=int, default=usable_cores())
    parser.add_argument("--server", default="redis-server")
    parser.add_argument("--only", nargs="+", metavar="CHECK")
    options = parser.parse_args()
    start = f"{options.server} --port {{port}} --bind 127.0.0.1 --save ''"

    before = round_trips_a_second(start)
    plan = Plan(1, options.seconds, checks=options.only, jobs=options.jobs)
    result = conform(TargetSpec(start=start), plan).result
    bare = (before + round_trips_a_second(start)) / 2
    compared = result.operations / result.seconds
    print(f"verdict: {result.verdict}", *result.notes, sep="\n")
    print(f"one bare connection: {bare:,.0f} round trips a second")
    print(f"--jobs {options.jobs}: {compared:,.0f} commands compared a second")
    print(f"ratio: {compared / bare:.2f}, against a target of {TARGET_RATIO}")
    sys.exit(result.verdict != "valid" or compared / bare < TARGET_RATIO)


if __name__ == "__main__":
    main()
