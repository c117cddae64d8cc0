"""Stories in a small notation: commands between semicolons, each perhaps after `CLIENT:`."""

import re

from redquake_conformance.steps import Step
from redquake_reference.wire.inline import split_words


def words(line):
    return tuple(split_words(line.encode()))


def story(text):
    lines = (re.fullmatch(r"\s*(?:(\d+):)?(.*)", line, re.DOTALL) for line in text.split(";"))
    return [Step(int(line[1] or 0), words(line[2])) for line in lines]
