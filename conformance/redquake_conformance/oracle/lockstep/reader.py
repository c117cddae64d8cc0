"""Reads a run's keys back on a connection of its own."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from redquake_conformance.execute.session import Session
from redquake_conformance.oracle.compare import Mismatch
from redquake_conformance.oracle.difference import Difference, NotJudged, Reads
from redquake_conformance.oracle.engine.blame import blame_a_write
from redquake_conformance.oracle.engine.cluster_model import Place
from redquake_conformance.oracle.engine.oracle import EngineOracle
from redquake_conformance.oracle.engine.readback import aspects_of, ways_to_read
from redquake_conformance.oracle.lockstep.router import Router
from redquake_conformance.story.prefixing import key_under_prefix
from redquake_conformance.story.steps import (
    ASKING,
    READER,
    Step,
    Words,
)
from redquake_conformance.tally import Tally
from redquake_reference.engine import Wait
from redquake_reference.wire import Error, Fields, Reply
from redquake_worlds.external.connection import Breakage, Broken, Unreachable

_A_READ = Step(READER, ())  # says only how it is sent
_HALF_APPLIED = Mismatch("state", "changes the data although it fails")


@dataclass
class Reader:
    session: Session
    oracle: EngineOracle
    tally: Tally
    router: Router | None

    def __post_init__(self) -> None:
        session, oracle = self.session, self.oracle
        self.target, self.clients, self.prefix = session.target, session.clients, session.prefix
        self.model, self.judge, self.timing = oracle.model, oracle.replies, oracle.timing

    def compare(
        self, keys: Iterable[bytes], writes: Sequence[Words], steps: Sequence[Step], now_ms: int
    ) -> Iterator[Difference]:
        """Blame what is wrong with `keys` on the last of `writes` to name the key."""
        if self.model.has_lapsed_hash(now_ms):
            raise NotJudged
        keys = list(dict.fromkeys(keys))
        for database in self.session.databases:
            peek = self.model.peeker(database, self.prefix)
            plans = [
                (key, aspect, ways, reads)
                for key in keys
                for value in [self.model.value(database, key_under_prefix(key, self.prefix))]
                for aspect in aspects_of(value, self.target)
                for ways in [ways_to_read(aspect, key, self.target, peek)]
                if (reads := next(ways, []))
            ]
            found = self._read(database, [read for *_, reads in plans for read in reads], now_ms)
            for key, aspect, ways, reads in plans if found else ():
                for difference in filter(None, map(found.get, reads)):
                    if _is_about_the_data(difference):
                        second = self._read(database, next(ways, reads), now_ms)
                        if aspect.dispensable and any(map(_is_unusable, second.values())):
                            second = self._read(database, reads, now_ms)
                        if any(map(_is_about_the_data, second.values())):
                            blame_a_write(difference, key, aspect, writes, steps)
                            if difference.culprit in self.clients.just_failed.values():
                                difference.mismatch = _HALF_APPLIED
                    yield difference

    def _read(self, database: int, reads: Reads, now_ms: int) -> dict[Words, Difference]:
        """The reads that differ, each blamed on itself."""
        if self.router is None:
            return self._read_at(Place(0), database, reads, now_ms) if reads else {}
        found: dict[Words, Difference] = {}
        for place, batch in self.router.route_reads(reads):
            found |= self._read_at(place, database, batch, now_ms)
        return found

    def _read_at(
        self, place: Place, database: int, reads: Reads, now_ms: int
    ) -> dict[Words, Difference]:
        if place.asking:
            reads = [command for read in reads for command in (ASKING, read)]
        select = (b"SELECT", b"%d" % database)
        if READER not in self.clients.open:
            self.model.disconnect(READER)
        moves = self.model.client(READER).database.number != database
        reads = [select, *reads] if moves else reads
        commands = [*map(self.session.prefixed, reads)]
        replies = self._call_all(commands)
        self.timing.replied(now_ms)
        self.tally.read_backs += len(replies) // (1 + place.asking)
        if len(replies) < len(commands) or isinstance(replies[-1], Broken | Error):
            self.clients.close(READER)
        found = {}
        for read, command, actual in zip(reads, commands, replies, strict=False):
            seen = None if isinstance(actual, Broken) else actual
            prediction = self.model.predict(READER, command, now_ms, self.timing.slack_ms, seen)
            expected = prediction.reply
            assert not isinstance(expected, Wait)
            if isinstance(actual, Broken):
                mismatch: Mismatch | None = Mismatch("hang", actual.how.value)
            else:
                mismatch = self.judge.compare(READER, expected, actual)
            if mismatch is not None and not prediction.free_parts:
                broke = isinstance(actual, Broken)
                found[read] = Difference(mismatch, read, expected, actual, READER, ends_run=broke)
                *before, last = self._as_steps(database, read)
                told = self.router.told(last, place) if self.router else [last]
                found[read].read = [*before, *told]
        return found

    def ask(self, database: int, commands: list[Words]) -> list[Reply]:
        """Reads of prefixed keys, which the model does not see."""
        if self.target.cluster is not None:
            answers = [self.target.ask(*command) for command in commands]
            return [None if isinstance(each, Breakage) else each for each in answers]
        if READER not in self.clients.open:
            self.model.disconnect(READER)
        here = self.model.client(READER).database.number
        there, back = (
            [(b"SELECT", b"%d" % each)] * (here != database) for each in (database, here)
        )
        replies = self._call_all([*there, *commands, *back]) if commands else []
        answered = [each for each in replies if not isinstance(each, Broken)]
        if commands and len(answered) < len(there + commands + back):
            self.clients.close(READER)
            raise NotJudged
        return answered[len(there) :][: len(commands)]

    def _call_all(self, commands: list[Words]) -> list[Reply | Broken]:
        replies: list[Reply | Broken] = []
        try:
            self.clients.send([_A_READ] * len(commands), commands)
            while len(replies) < len(commands):
                replies.append(self.clients.reply(READER))
        except Unreachable as error:
            replies.append(Broken(Breakage.CLOSED, f"no connection: {error}"))
        except Broken as broken:
            if not (replies and isinstance(replies[-1], Error)):  # some hang up after an error
                replies.append(broken)
        return replies

    def _as_steps(self, database: int, read: Words) -> list[Step]:
        """The read as a story's last steps, on one of the story's own connections if it can be."""
        for number in range(len(self.model.clients) + 1):
            client = self.model.clients.get(number)
            if client is None:
                elsewhere = database != self.target.address.database
                select = [Step(number, (b"SELECT", b"%d" % database))] if elsewhere else []
                return [*select, Step(number, read)]
            if client.database.number == database and self._is_idle(number):
                return [Step(number, read)]
        raise AssertionError("one more number than there are clients is free")

    def _is_idle(self, number: int) -> bool:
        client = self.model.clients[number]
        busy = client.wait or client.transaction or client.subscriptions or client.silence
        is_tied = self.router is not None and (client.watched or client.asking)
        may_be_closed = self.target.hangs_up_after_errors and number in self.clients.just_failed
        return not (busy or is_tied or may_be_closed) and client.protocol == 2


def _is_about_the_data(difference: Difference) -> bool:
    if isinstance(difference.actual, Error):
        return "WRONGTYPE" in difference.actual.message
    is_wrong_value = difference.mismatch.severity == "value"
    return is_wrong_value and not _lacks_fields(difference.expected, difference.actual)


def _is_unusable(difference: Difference) -> bool:
    """Whether the read is itself at fault, and so says nothing about the data."""
    has_failed = isinstance(difference.actual, Error) and not _is_about_the_data(difference)
    return has_failed or _lacks_fields(difference.expected, difference.actual)


def _lacks_fields(expected: object, actual: object) -> bool:
    """Which fields a report has does not depend on the data."""
    if not (isinstance(expected, list) and isinstance(actual, list)):
        return False
    if not isinstance(expected, Fields):
        return any(map(_lacks_fields, expected, actual))
    names, values = actual[::2], actual[1::2]
    return any(
        name not in names[: len(values)] or _lacks_fields(value, values[names.index(name)])
        for name, value in zip(expected[::2], expected[1::2], strict=True)
    )
