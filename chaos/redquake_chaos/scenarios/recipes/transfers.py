from redquake_chaos.actors.client import Session
from redquake_chaos.actors.env import Env
from redquake_reference.wire import Reply

ACCOUNTS = ("a", "b", "c")
OPENING_BALANCE = 100  # what an account has while its key is missing

AS_A_HASH = """
if redis.call("TYPE", KEYS[1]).ok == "hash" then return 0 end
local balance = redis.call("GET", KEYS[1]) or ARGV[1]
redis.call("DEL", KEYS[1])
return redis.call("HSET", KEYS[1], "balance", balance)
"""
READ_EITHER_TYPE = """
local balances = {}
for place, key in ipairs(KEYS) do
  local is_hash = redis.call("TYPE", key).ok == "hash"
  balances[place] = is_hash and redis.call("HGET", key, "balance") or redis.call("GET", key)
end
return balances
"""


def balances_in(reply: Reply) -> list[int]:
    assert isinstance(reply, list)
    return [int(each) if isinstance(each, bytes) else OPENING_BALANCE for each in reply]


class Unwatched:
    """Broken: MULTI/EXEC makes the writes one step, but the read came before it."""

    def __init__(self, env: Env) -> None:
        self.primary = env.primary()

    async def read(self) -> list[int]:
        return balances_in(await self.primary.call("MGET", *ACCOUNTS))

    async def transfer(self, payer: str, payee: str, amount: int) -> bool:
        return await self.move(await self.primary.session(), payer, payee, amount)

    async def move(self, session: Session, payer: str, payee: str, amount: int) -> bool:
        payer_has, payee_has = balances_in(await session.call("MGET", payer, payee))
        writes = ("SET", payer, payer_has - amount), ("SET", payee, payee_has + amount)
        return payer_has >= amount and await session.transaction(*writes) is not None


class Watched(Unwatched):
    """Sound: EXEC does nothing if either account has changed since WATCH."""

    async def transfer(self, payer: str, payee: str, amount: int) -> bool:
        session = await self.primary.session()  # a new connection would be watching nothing
        await session.pipeline(["UNWATCH"], ["WATCH", payer, payee])
        return await self.move(session, payer, payee, amount)


class CountingOnRollback(Watched):
    """Broken: if the payee's key has the wrong type, EXEC fails INCRBY and keeps DECRBY."""

    async def move(self, session: Session, payer: str, payee: str, amount: int) -> bool:
        (payer_has,) = balances_in([await session.call("GET", payer)])
        opening = [("SETNX", account, OPENING_BALANCE) for account in (payer, payee)]
        writes = ("DECRBY", payer, amount), ("INCRBY", payee, amount)
        return payer_has >= amount and await session.transaction(*opening, *writes) is not None

    async def convert(self, account: str) -> None:
        """As a half-done migration would. The balance stays the same."""
        await self.primary.call("EVAL", AS_A_HASH, 1, account, OPENING_BALANCE)

    async def read(self) -> list[int]:
        reply = await self.primary.call("EVAL", READ_EITHER_TYPE, len(ACCOUNTS), *ACCOUNTS)
        return balances_in(reply)
