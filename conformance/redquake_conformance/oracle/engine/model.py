"""The engine as an oracle: it says what Redis would have answered, given the target's choices."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence, Set
from copy import copy
from dataclasses import replace
from functools import lru_cache, partial
from operator import attrgetter
from random import Random
from typing import Any, NamedTuple, Self, TypeVar

from redquake_conformance.execute.scans import SCANS, whole_scan
from redquake_conformance.replies import MISSHAPEN, plain
from redquake_conformance.story.notices import is_notice
from redquake_conformance.story.prefixing import under_prefix
from redquake_conformance.story.steps import Words, name_of
from redquake_reference.engine import Chooser, Client, Engine, Wait, admission
from redquake_reference.engine.acl.control import AccessControl
from redquake_reference.engine.config import Config
from redquake_reference.engine.engine import DEFAULTS
from redquake_reference.engine.hash import Hash
from redquake_reference.engine.profiles import Profile
from redquake_reference.engine.quirks import Quirk
from redquake_reference.engine.sorted_set import SortedSet
from redquake_reference.engine.state import copy_engine, digest_of
from redquake_reference.engine.values import Value
from redquake_reference.wire import Error, Plain, Reply

T = TypeVar("T")

_PEEKER = -1
_VALUES = attrgetter("values")
_NEXT_DEADLINE = attrgetter("next_deadline_ms")


class _Follower(Chooser):
    """Takes the target's choice wherever Redis could have made it."""

    def __init__(self) -> None:
        super().__init__(Random(0))
        self.follow(None)

    def follow(self, seen: Reply) -> None:
        self._seen = seen
        self._part: int | None = None
        self.free_parts: set[int | None] = set()
        self.lost_track = False

    def choose(self, own: T, adopt: Callable[[Plain], T | None]) -> T:
        try:
            seen = plain(self._seen)
            choice = adopt(seen if self._part is None else seen[self._part])
        except MISSHAPEN:
            return own
        return own if choice is None else choice

    def each(self, commands: Iterable[T]) -> Iterator[T]:
        for self._part, command in enumerate(commands):
            yield command

    def unspecified(self, *, effect: bool) -> None:
        self.free_parts.add(self._part)
        self.lost_track |= effect


class _AskedQuirks:
    """A profile's quirks, which remember those that were asked about."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self.asked: dict[Quirk, bool] = {}

    def __contains__(self, quirk: Any) -> bool:
        if quirk not in self.asked:
            self.asked[quirk] = quirk in self._profile
        return self.asked[quirk]


class Prediction(NamedTuple):
    reply: Reply | Wait
    free_parts: Set[int | None] = frozenset()  # of EXEC's reply, or None for all: anything goes
    lost_track: bool = False  # the data may now be anything


class Model:
    def __init__(self, database: int, profile: Profile) -> None:
        self.profile = profile
        self.quirks = _AskedQuirks(profile)
        self._follower = _Follower()
        self.engines = self._make_engines(_config_for(profile))
        for engine in self.engines:
            engine.quirks = self.quirks
        self.engine = self.engines[0]  # the one that took the last command
        self.deliveries: defaultdict[int, list[Reply]] = defaultdict(list)
        self.notices: defaultdict[int, list[Reply]] = defaultdict(list)
        self.clients: dict[int, Client] = {}
        self._home = database

    def copy(self) -> Self:
        """Of a model with one engine. What either then does leaves the other as it was."""
        assert len(self.engines) == 1
        twin = copy(self)
        twin.engine = copy_engine(self.engine)
        twin.engines = [twin.engine]
        twin.deliveries, twin.notices = _copied(self.deliveries), _copied(self.notices)
        twin.clients = {}
        for number, client in self.clients.items():
            if own := twin.engine.clients.get(client.id):  # one that was killed is gone
                own.deliver = partial(twin._deliver, number)
                twin.clients[number] = own
        return twin

    def digest(self) -> Hashable:
        """Equal for two models that will answer alike. It counts on clients' order of arrival."""
        unread = sorted(
            (number, repr(plain(replies)))
            for waiting in (self.deliveries, self.notices)
            for number, replies in waiting.items()
            if replies
        )
        ids = sorted((number, client.id) for number, client in self.clients.items())
        return tuple(map(digest_of, self.engines)), tuple(unread), tuple(ids)

    def _make_engines(self, config: Config) -> Sequence[Engine]:
        return [Engine(self._follower, config)]

    def engine_of(self, number: int) -> Engine:
        """The one that this client is connected to."""
        return self.engine

    def _holder_of(self, key: bytes) -> Engine:
        return self.engine

    def client(self, number: int) -> Client:
        if number not in self.clients:
            engine = self.engine_of(number)
            client = engine.connect(partial(self._deliver, number))
            client.database = engine.databases[self._home]
            self.clients[number] = client
        return self.clients[number]

    def _deliver(self, number: int, reply: Reply) -> None:
        (self.notices if is_notice(reply) else self.deliveries)[number].append(reply)

    def set_event_classes(self, classes: str) -> None:
        for engine in self.engines if classes else ():
            engine.config = replace(engine.config, event_classes=classes)

    @property
    def expired_keys(self) -> int:
        return sum(engine.expired_keys for engine in self.engines)

    def predict(
        self, number: int, command: Words, now_ms: int, slack_ms: int = 0, seen: Reply = None
    ) -> Prediction:
        """`seen` is the target's reply. A scan stands for its whole iteration."""
        client, follower = self.client(number), self._follower
        self.engine = self.engine_of(number)
        follower.follow(seen)
        follower.slack_ms = slack_ms
        reply: Reply | Wait
        if name_of(command) in SCANS:
            reply = whole_scan(
                command, lambda words: self._answer(client, words, now_ms), is_model=True
            )
        else:
            reply = self.engine.execute(client, command, now_ms)
        return Prediction(reply, follower.free_parts, follower.lost_track)

    def refuse(self, number: int, command: Words, refusal: Error) -> Prediction:
        """Follow a target that has turned `command` down: it does nothing, and spoils a MULTI."""
        admission.refuse(self.client(number), command, refusal)
        return Prediction(refusal)

    def time_out(self, number: int) -> Reply:
        self.engine_of(number).end_wait(self.client(number))
        return self.deliveries[number].pop()

    def disconnect(self, number: int) -> None:
        if client := self.clients.pop(number, None):
            self.engine_of(number).disconnect(client)

    def restart(self) -> None:
        """The data stays, and what a server keeps only in memory goes."""
        self.engine.scripts.clear()
        self.engine.acl = AccessControl(self.engine)

    def _answer(self, client: Client, command: Sequence[bytes], now_ms: int) -> Reply:
        reply = self.engine.execute(client, command, now_ms)
        assert not isinstance(reply, Wait)
        return reply

    def value(self, database: int, key: bytes) -> Value | None:
        return self._holder_of(key).databases[database].values.get(key)

    def deadline_ms(self, database: int, key: bytes) -> int | None:
        return self._holder_of(key).databases[database].deadlines_ms.get(key)

    @property
    def deadlines_ms(self) -> set[int]:
        """Of keys, and of fields."""
        deadlines_ms: set[int] = set()
        for engine in self.engines:
            for database in filter(_VALUES, engine.databases):
                deadlines_ms.update(database.deadlines_ms.values())
                for key in database.field_deadlines_ms:
                    if isinstance(fields := database.values.get(key), Hash):
                        deadlines_ms.update(fields.deadlines_ms.values())
        return deadlines_ms

    @property
    def has_inexact_scores(self) -> bool:
        """The next read of such scores sets them to the target's."""
        databases = (each for engine in self.engines for each in filter(_VALUES, engine.databases))
        values = (value for database in databases for value in database.values.values())
        return any(isinstance(value, SortedSet) and value.margins for value in values)

    def _is_all_later(self, time_ms: int) -> bool:
        """A quick answer to whether no deadline is as early as this. False may be wrong."""
        first_ms: int = min(map(_NEXT_DEADLINE, self.engines))
        return first_ms > time_ms

    def has_lapsed_hash(self, now_ms: int) -> bool:
        """Whether every field of some hash is past its deadline. A server may still show it."""
        return not self._is_all_later(now_ms) and any(
            len(fields.deadlines_ms) == len(fields) and max(fields.deadlines_ms.values()) < now_ms
            for engine in self.engines
            for database in engine.databases
            for key, first_ms in database.field_deadlines_ms.items()
            if first_ms < now_ms and isinstance(fields := database.values.get(key), Hash)
        )

    def peek(self, database: int, *command: bytes) -> Plain:
        """The reply to a read that the target never sees."""
        client = self.client(_PEEKER)
        client.database = self.engine.databases[database]
        self._follower.follow(None)
        return plain(self._answer(client, command, self.engine.now_ms))

    def peeker(self, database: int, prefix: bytes) -> Callable[..., Plain]:
        """`peek` for commands on bare keys."""
        return lambda *command: self.peek(database, *under_prefix(command, prefix))


@lru_cache(maxsize=8)
def _config_for(profile: Profile) -> Config:
    return replace(DEFAULTS, profile=profile)


def _copied(replies: dict[int, list[Reply]]) -> defaultdict[int, list[Reply]]:
    return defaultdict(list, {number: list(each) for number, each in replies.items()})
