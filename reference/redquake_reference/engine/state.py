"""Copies of an engine and digests of its state, for a search over orders of commands.

Both take time in proportion to the data, so they are for a few small keys. Call them between
commands.
"""

from collections.abc import Hashable
from copy import deepcopy
from dataclasses import fields, replace
from operator import attrgetter
from typing import Any, TypeVar

from redquake_reference.engine.acl.user import DEFAULT
from redquake_reference.engine.client import Client
from redquake_reference.engine.database import Database
from redquake_reference.engine.engine import Engine
from redquake_reference.engine.hash import Hash
from redquake_reference.engine.pubsub import Subscribers
from redquake_reference.engine.scanning import Scanner
from redquake_reference.engine.set import Set
from redquake_reference.engine.stream import Stream
from redquake_reference.engine.values import Sketch, Structure, Value, duplicate

T = TypeVar("T")

_Twins = dict[int, Any]  # by the id of the original

_SCALARS = frozenset({int, bool, bytes, type(None)})
_FIELDS_OF_A_CLIENT = attrgetter(*(each.name for each in fields(Client)))
_SETTINGS_OF_A_CLIENT = attrgetter(
    *("id", "database.number", "user_name", "authenticated", "protocol", "name", "no_touch"),
    *("silence", "closing", "watch_broken"),
)


def copy_engine(engine: Engine) -> Engine:
    """Of one with no server around it and no cluster.

    The copy has the same chooser, and its clients the same `deliver`. The local variables of a
    library of functions are in Lua, so they are shared too.
    """
    assert type(engine) is Engine and engine.storage is None and engine.transfer is None
    twin = object.__new__(Engine)
    databases = [Database(twin, each.number) for each in engine.databases]
    twins: _Twins = {id(engine): twin, id(engine.commands): engine.commands}
    twins.update(zip(map(id, engine.databases), databases, strict=True))
    for client in engine.clients.values():
        twins[id(client)] = _copy_client(client, twins)
    _fill(twin, engine, twins)
    for database, own in zip(engine.databases, databases, strict=True):
        if _is_in_use(database):
            _fill(own, database, twins)
            own.values = {key: _copy_value(value) for key, value in database.values.items()}
            own._census = own._slot_index = None  # each is made again when it is needed
    twin.scanner = Scanner()
    twin.acl = _copy_part(engine.acl, twins)
    twin.acl.log = deepcopy(engine.acl.log) if engine.acl.log else engine.acl.log.copy()
    twin.libraries = _copy_part(engine.libraries, twins)
    twin.notifier = _copy_part(engine.notifier, twins)
    if engine.tracker is not None:
        twin.tracker = _copy_part(engine.tracker, twins)
    return twin


def _is_in_use(database: Database) -> bool:
    return bool(database.values or database.watchers or database.waiters)


def _copy_part(original: T, twins: _Twins) -> T:
    return _fill(object.__new__(type(original)), original, twins)


def _fill(twin: T, original: T, twins: _Twins) -> T:
    own = vars(twin)
    own.update(vars(original))
    for name, value in own.items():
        if type(value) not in _SCALARS:
            own[name] = _moved(value, twins)
    return twin


def _moved(value: Any, twins: _Twins) -> Any:
    """New containers, which hold the twin of whatever has one. Anything else is shared."""
    if id(value) in twins:
        return twins[id(value)]
    if isinstance(value, dict):
        moved: Any = Subscribers() if type(value) is Subscribers else type(value)()
        for key, each in value.items():
            moved[twins.get(id(key), key)] = _moved(each, twins)
        return moved
    if type(value) is list:
        return [twins.get(id(each), each) for each in value]
    return value


def _copy_client(client: Client, twins: _Twins) -> Client:
    twin = Client(*_FIELDS_OF_A_CLIENT(client))
    twin.database = twins[id(client.database)]
    twin.library = dict(client.library)
    twin.watched = [(twins[id(database)], key) for database, key in client.watched]
    twin.subscriptions = {kind: dict(names) for kind, names in client.subscriptions.items()}
    if client.transaction is not None:
        twin.transaction = replace(client.transaction, queued=list(client.transaction.queued))
    if client.wait is not None:
        twin.wait = client.wait.copy()
    if client.tracking is not None:
        twin.tracking = deepcopy(client.tracking)
    return twin


def _copy_value(value: Value) -> Value:
    twin = duplicate(value)
    if isinstance(value, Stream) and isinstance(twin, Stream):
        twin.news = value.news  # a waiting client knows it by its identity
    return twin


def digest_of(engine: Engine) -> Hashable:
    """Equal for engines with the same data and clients, however they came by them.

    It leaves out what only INFO, OBJECT and logs show, such as when a key was last used.
    """
    users = engine.acl.users.values()
    return (
        tuple(map(_database_digest, filter(_is_in_use, engine.databases))),
        tuple(map(_client_digest, engine.clients.values())),
        frozenset(engine.scripts),
        frozenset(library.code for library in engine.libraries),
        tuple(repr(user) for user in users if user.name != DEFAULT or user.is_limited),
        engine.config.event_classes,
        engine.pause,
        engine.tracker and engine.tracker.readers,
    )


def _database_digest(database: Database) -> Hashable:
    return (
        database.number,
        frozenset((key, _value_digest(value)) for key, value in database.values.items()),
        frozenset(database.deadlines_ms.items()),
        # Those who wait are served in order.
        frozenset((key, tuple(each.id for each in who)) for key, who in database.waiters.items()),
    )


def _value_digest(value: Value) -> Hashable:
    if isinstance(value, Sketch):
        return bytes(value), None if value.witnesses is None else frozenset(value.witnesses)
    if isinstance(value, Set):
        return value.type_name, frozenset(value)
    if isinstance(value, Hash):
        return value.type_name, frozenset(value.items()), frozenset(value.deadlines_ms.items())
    if isinstance(value, Structure):
        return value.type_name, _frozen(value.pack())
    return bytes(value)


def _client_digest(client: Client) -> Hashable:
    queue, wait = client.transaction, client.wait
    return (
        _SETTINGS_OF_A_CLIENT(client),
        queue and (queue.refused, tuple(tuple(words) for _, words in queue.queued)),
        wait and (tuple(client.waiting_command), wait.positions),
        frozenset((database.number, key) for database, key in client.watched),
        frozenset((kind, frozenset(names)) for kind, names in client.subscriptions.items()),
        client.tracking and repr(client.tracking),
    )


def _frozen(item: Any) -> Hashable:
    return tuple(map(_frozen, item)) if isinstance(item, list | tuple) else item
