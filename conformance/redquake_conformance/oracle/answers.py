"""What a real server's answers to one story require of a target: as much as they all share."""

import math
import re
import time
from collections.abc import Iterator, Sequence, Set

from redquake_conformance.execute.documented import Replies
from redquake_conformance.oracle.compare import Mismatch, compare
from redquake_conformance.oracle.difference import Difference
from redquake_conformance.replies import plain
from redquake_conformance.story.prefixing import OUR_NAME
from redquake_conformance.story.steps import Step, Words
from redquake_conformance.target.command_specs import Specs, spec_for
from redquake_conformance.target.spec_safety import RESP3
from redquake_reference.wire import Error, Loose, Map, Plain, Reply, Unordered
from redquake_worlds.external.connection import Broken

_ROUNDED = re.compile(rb"-?\d+\.\d{6,}(e[+-]?\d+)?")
_TOLERANCE = 1e-5  # of 32-bit floats, whose last digits turn on the processor
_DAY_SECONDS = 86_400


def judgements(
    commands: Sequence[Words], actual: Replies, answers: Sequence[Replies], specs: Specs
) -> Iterator[tuple[int, Difference | None]]:
    """For each step that can be compared, its index and how the target differs, if it does.

    `answers` has the oracle's replies for each time that it was asked. Once a write has gone
    another way on any of these runs, nothing more is known of its keys.
    """
    protocol, words = 2, {word for command in commands for word in command}
    unknown_keys: set[bytes] = set()
    for at, (command, reply, *given) in enumerate(zip(commands, actual, *answers, strict=False)):
        spec, keys = spec_for(command, specs), set(filter(OUR_NAME.match, command))
        said = [each for each in given if not isinstance(each, Broken)]
        if len(said) < len(given):
            return
        if command == RESP3:
            if not all(isinstance(each, list) for each in (reply, *said)):
                return
            protocol = 3
            continue
        is_known = unknown_keys.isdisjoint(keys) if keys else not unknown_keys
        expected = required_by(said, spec.marks if spec else frozenset(), words)
        if isinstance(reply, Broken):
            mismatch: Mismatch | None = Mismatch("hang", reply.how.value)
        else:
            mismatch = compare(expected, reply, protocol) if is_known else None
        if mismatch is not None:
            found = Difference(mismatch, command, expected, reply, 0, protocol=protocol)
            found.steps = [Step(0, each) for each in commands[: at + 1]]
            yield at, found
        elif is_known:
            yield at, None
        is_alike = len({_gist(each) for each in (reply, *said)}) == 1
        if (spec is None or spec.may_write) and not (is_known and is_alike):
            if not keys:
                return
            unknown_keys |= keys


def required_by(answers: Sequence[Reply], marks: Set[str], words: Set[bytes]) -> Reply:
    """`words` are those of the story, from among which a random pick comes."""
    first = answers[0]
    # A negative number, as from TTL, says that there is nothing to measure.
    if "nondeterministic_output" in marks and not any(map(_is_refusal, answers)):
        return Loose(first, lambda seen: not _is_refusal(seen) and _has_type_of(answers, seen))
    shared = _shared(answers, words)
    is_unordered = "nondeterministic_output_order" in marks and type(shared) is list
    return Unordered(shared) if is_unordered and isinstance(shared, list) else shared


def _shared(answers: Sequence[Reply], words: Set[bytes]) -> Reply:
    first = answers[0]
    lists = [each for each in answers if isinstance(each, list)]
    is_steady = len(set(map(_gist, answers))) == 1
    if len(lists) == len(answers) and len(set(map(len, lists))) == 1:
        if not is_steady and len({tuple(sorted(map(_gist, each))) for each in lists}) == 1:
            return first if isinstance(first, Map | Unordered) else Unordered(lists[0])
        return type(lists[0])(_shared(column, words) for column in zip(*lists, strict=True))
    if is_steady and not _is_the_time(first):
        return _nearly(first)
    if any(isinstance(each, Error) for each in answers):
        return _anything(answers)
    if all(isinstance(each, bytes) and each in words and not each.isdigit() for each in answers):
        return Loose(first, lambda seen: seen in words)
    return Loose(first, lambda seen: _has_type_of(answers, seen))


def _anything(answers: Sequence[Reply]) -> Reply:
    """A loose reply lets no error pass but one with its own code."""
    error = next(each for each in answers if isinstance(each, Error))
    return Loose(error, lambda seen: True)


def _nearly(answer: Reply) -> Reply:
    text = plain(answer)
    if isinstance(answer, float) and math.isnan(answer):
        return Loose(answer, lambda seen: seen == text)
    if not (isinstance(text, bytes) and _ROUNDED.fullmatch(text)):
        return answer
    return Loose(answer, lambda seen: math.isclose(float(seen), float(text), rel_tol=_TOLERANCE))


def _is_the_time(answer: Reply) -> bool:
    """In seconds it may be the same each time that we ask, and yet another on the target."""
    is_digits = isinstance(answer, bytes) and len(answer) == 10 and answer.isdigit()
    number = int(plain(answer)) if is_digits else answer
    return isinstance(number, int) and abs(number - int(time.time())) < _DAY_SECONDS


def _has_type_of(answers: Sequence[Reply], seen: Plain) -> bool:
    return type(seen) in {type(plain(each)) for each in answers}


def _is_refusal(answer: Plain) -> bool:
    return isinstance(answer, Error) or (isinstance(answer, int) and answer < 0)


def _gist(answer: Reply | Broken) -> str:
    if isinstance(answer, Broken):
        return answer.how.value
    return answer.code if isinstance(answer, Error) else repr(plain(answer))
