"""Hashes objects by a serial number in place of their address, so that sets keep their order.

Only the C slot of a class is changed. A `__hash__` would show, and would change what a dataclass
or a subclass of `str` does.
"""

import builtins
import ctypes
import gc
import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import FunctionType, MethodType
from typing import Any
from weakref import ref
from zlib import crc32

from redquake_worlds.sim.runtime.stand_ins import replace

_TP_HASH_OFFSET = 15 * ctypes.sizeof(ctypes.c_void_p)  # in a `PyTypeObject`
_IMMUTABLE_TYPE = 1 << 8  # in `__flags__`; built-in classes have it
_PAST_ANY_ADDRESS = 1 << 56
_HashSlot = ctypes.PYFUNCTYPE(ctypes.c_ssize_t, ctypes.py_object)

_serials: dict[int, tuple[int, object]] = {}  # by address, each with the reference that forgets it
_counters = [itertools.count(1)]
_build_class, _address_of = builtins.__build_class__, builtins.id


def _serial(instance: object) -> int:
    address = _address_of(instance)
    if (entry := _serials.get(address)) is None:
        reference = ref(instance, partial(_serials.pop, address))
        entry = _serials[address] = next(_counters[-1]), reference
    return entry[0]


def _id(instance: object, /) -> int:
    """Of an instance of a Python class, as libraries put it into names. Others keep theirs."""
    cls = type(instance)
    if cls.__flags__ & _IMMUTABLE_TYPE or not cls.__weakrefoffset__ or issubclass(cls, type):
        return _address_of(instance)
    return _PAST_ANY_ADDRESS + _serial(instance)


def start(pid: int) -> None:
    """As addresses do, serials differ from one client to the next."""
    _counters[0] = itertools.count((1 << 54) + (pid << 24))


def _of_method(method: MethodType) -> int:
    parts = method.__self__, method.__func__
    return sum(_serial(each) for each in parts if type(each).__weakrefoffset__)


_BY_SERIAL, _OF_METHOD = _HashSlot(_serial), _HashSlot(_of_method)


@contextmanager
def numbered_apart(name: str) -> Iterator[None]:
    _counters.append(counter := itertools.count(crc32(name.encode()) << 20))
    try:
        yield
    finally:
        _counters.remove(counter)


def _slot(cls: type) -> ctypes.c_void_p:
    return ctypes.c_void_p.from_address(_address_of(cls) + _TP_HASH_OFFSET)


_BY_ADDRESS = _slot(object).value


def hash_by_serial(cls: type, function: Any = _BY_SERIAL) -> None:
    """Before any instance is hashed."""
    _slot(cls).value = ctypes.cast(function, ctypes.c_void_p).value


def _build(body: Callable[..., object], name: str, /, *bases: Any, **options: Any) -> Any:
    cls = _build_class(body, name, *bases, **options)
    is_plain = isinstance(cls, type) and not issubclass(cls, type) and cls.__weakrefoffset__
    # A metaclass may already have made instances, and put them in sets.
    if is_plain and _slot(cls).value == _BY_ADDRESS and not _has_instances(cls):
        hash_by_serial(cls)
    return cls


def _has_instances(cls: type) -> bool:
    return any(type(each) is cls for each in vars(cls).values())


def _rehash_functions() -> None:
    """Those that were keys already, as in the caches of `typing`."""
    for table in gc.get_objects():
        if type(table) in (dict, set) and any(type(key) is FunctionType for key in table):
            entries = list(table.items() if type(table) is dict else table)
            table.clear()
            table.update(entries)


def install() -> None:
    hash_by_serial(FunctionType)
    hash_by_serial(MethodType, _OF_METHOD)
    _rehash_functions()
    builtins.__build_class__ = _build
    replace(builtins, id=_id)
