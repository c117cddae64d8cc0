"""The built-in models, by name."""

from redquake_checkers.checker import Checker
from redquake_checkers.delays import promises as delays
from redquake_checkers.delivery import promises
from redquake_checkers.elle import list_append, rw_register
from redquake_checkers.invariants import bank, counter, grow_set, rate, stock
from redquake_checkers.linearizability import fifo, kv, multi_register, mutex, priority, register

MODELS: dict[str, Checker] = {
    "cas-register": register.CHECKER,
    "multi-register": multi_register.CHECKER,
    "kv": kv.CHECKER,
    "mutex": mutex.CHECKER,
    "queue": fifo.CHECKER,
    "priority-queue": priority.CHECKER,
    "list-append": list_append.CHECKER,
    "rw-register": rw_register.CHECKER,
    "bank": bank.CHECKER,
    "counter": counter.CHECKER,
    "set": grow_set.CHECKER,
    "delivery": promises.CHECKER,
    "delay": delays.CHECKER,
    "stock": stock.CHECKER,
    "rate": rate.CHECKER,
}
