"""server_bugs.py, with more bugs that have one command and one symptom."""

import sys
from itertools import takewhile

from redquake.cli import app
from testkit.planted import server_bugs
from testkit.planted.server_bugs import answers, crashes, swallows


def missing(ctx, words):
    return ctx.db.get(words[0]) is None


def present(ctx, words):
    return not missing(ctx, words)


def key_by_key(real, ctx, words):
    return min([real(ctx, *words[at : at + 2]) for at in range(0, len(words), 2)])


server_bugs.OTHER_BUGS |= {
    "MSETNX:key-by-key": key_by_key,
    "STRLEN:missing-is-1-less": answers(lambda length: -1, missing),
    "STRLEN:missing-is-2-less": answers(lambda length: -2, missing),
    "STRLEN:one-more": answers(lambda length: length + 1, present),
    "STRLEN:one-less": answers(lambda length: length - 1, present),
    "STRLEN:crashes-if-missing": crashes(missing),
    "STRLEN:crashes-if-present": crashes(present),
    "STRLEN:doubled": answers(lambda length: length * 2),
    "GETRANGE:reversed": answers(lambda text: text[::-1]),
    **{
        f"{name}:any-type": swallows("WRONGTYPE", 0)
        for name in ("STRLEN", "APPEND", "GETRANGE", "GETDEL", "GETEX")
    },
}

if __name__ == "__main__":
    for each in takewhile(lambda word: not word.startswith("-"), sys.argv[1:]):
        server_bugs.plant(each)
    app(["serve", *sys.argv[sys.argv.index("--port") :]])
