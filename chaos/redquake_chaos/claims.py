"""What scenarios claim, each with the checker that judges it."""

from collections.abc import Sequence
from functools import partial

from redquake_chaos.recipes.transfers import ACCOUNTS, OPENING_BALANCE
from redquake_chaos.scenario import Claim
from redquake_checkers.checking import check
from redquake_checkers.increments import check_increments
from redquake_checkers.judgement import Judgement
from redquake_checkers.locks import check_locks
from redquake_checkers.stalls import check_stalls
from redquake_core.history import Event


def _check_bank(history: Sequence[Event]) -> Judgement:
    banking = [event for event in history if event.f in ("read", "transfer")]
    return check(banking, "bank", initial=OPENING_BALANCE * len(ACCOUNTS))


A_SOUND_LOCK = Claim("one holder at a time, and the lock is always freed", check_locks)
NO_STALLS = Claim(
    "with short delays only, no half lease passes in which all attempts fail and nobody holds",
    check_stalls,
)
NO_LOST_UPDATE = Claim("every increment that succeeds counts", check_increments)
LINEARIZABLE_REGISTER = Claim(
    "linearizable: a read sees every write that finished before it began",
    partial(check, model="cas-register", independent=False),
)
STRICT_SERIALIZABLE = Claim(
    "strict serializable: transactions take effect one at a time, each while it runs",
    partial(check, model="list-append"),
)
MONEY_IS_KEPT = Claim("the total never changes, and no balance is below zero", _check_bank)
