from redquake_chaos.actors.env import Env
from redquake_chaos.scenarios.recipes.replies import number_in

STOCK = 3

TAKE_IF_ANY = """
local left, orders = unpack(KEYS)
if tonumber(redis.call("GET", left)) < 1 then return 0 end
redis.call("DECR", left)
redis.call("RPUSH", orders, ARGV[1])
return 1
"""


class CheckThenTake:
    """Broken: any number of buyers can see the last unit before one of them takes it."""

    def __init__(self, env: Env) -> None:
        self.redis = env.primary().call

    async def open(self, stock: int) -> None:
        await self.redis("SET", "left", stock)

    async def buy(self, order: int) -> bool:
        if await self.left() < 1:
            return False
        await self.redis("DECR", "left")
        return True

    async def read(self) -> object:
        return await self.left()

    async def left(self) -> int:
        return number_in(await self.redis("GET", "left")) or 0


class InOneScript(CheckThenTake):
    """Sound: nothing can come between the look, the taking and the order's record."""

    async def buy(self, order: int) -> bool:
        return await self.redis("EVAL", TAKE_IF_ANY, 2, "left", "orders", order) == 1

    async def read(self) -> object:
        orders = await self.redis("LRANGE", "orders", 0, -1)
        assert isinstance(orders, list)
        return {"left": await self.left(), "orders": list(map(number_in, orders))}
