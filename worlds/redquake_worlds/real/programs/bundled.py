"""A bundled node, in a process of its own."""

import msgspec

from redquake_worlds.real.programs import Plan
from redquake_worlds.real.programs.resp import RespProgram
from redquake_worlds.real.site import Launch

PLAN_FILE = "plan.json"

_MAIN = "redquake_worlds.real.bundled_node"


class Bundled(RespProgram):
    def __init__(self, python: str, plan: Plan) -> None:
        super().__init__(plan)
        self._python = python

    def launch(self) -> Launch:
        plan = msgspec.json.encode(self.plan).decode()
        return Launch([self._python, "-m", _MAIN, PLAN_FILE], {PLAN_FILE: plan}, is_bundled=True)

    async def identify(self) -> str:
        return ""
