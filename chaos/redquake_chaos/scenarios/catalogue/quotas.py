"""Flash sales and rate limits: no more may be given out than there is."""

from redquake_chaos.scenarios.claims import never_oversold, within_limit
from redquake_chaos.scenarios.recipes.limiters import BURST, RATE, Funnel, Throttle
from redquake_chaos.scenarios.recipes.sales import STOCK, CheckThenTake, InOneScript
from redquake_chaos.scenarios.scenario import Scenario, Weakness
from redquake_chaos.scenarios.workloads.quotas import LimitWorkload, SaleWorkload
from redquake_worlds.systems import SINGLE

SCENARIOS = (
    Scenario(
        "sale-check-then-take",
        SINGLE,
        SaleWorkload(CheckThenTake, "a flash sale: GET, then DECR", STOCK),
        faults=("delay",),
        claim=never_oversold(STOCK),
        breaks=Weakness("oversold", "A buyer takes a unit that has gone since it looked."),
        opening=("open",),
    ),
    Scenario(
        "sale-script",
        SINGLE,
        SaleWorkload(InOneScript, "a flash sale in one script", STOCK),
        faults=("delay", "drop-reply", "client-crash"),
        claim=never_oversold(STOCK),
        opening=("open",),
    ),
    Scenario(
        "limit-funnel",
        SINGLE,
        LimitWorkload(Funnel, "a funnel in a hash, updated by the client", BURST),
        faults=("delay",),
        claim=within_limit(BURST, RATE),
        breaks=Weakness(
            "over-limit", "A client writes back a level that it read before others added to it."
        ),
    ),
    Scenario(
        "limit-throttle",
        SINGLE,
        LimitWorkload(Throttle, "CL.THROTTLE", BURST),
        faults=("delay", "drop-reply", "pause"),
        claim=within_limit(BURST, RATE),
    ),
)
