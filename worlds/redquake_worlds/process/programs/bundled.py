"""A bundled node, in a process of its own."""

import msgspec

from redquake_worlds.process.backend import Launch
from redquake_worlds.process.programs import Plan
from redquake_worlds.process.programs.resp import RespProgram

PLAN_FILE = "plan.json"

_MAIN = "redquake_worlds.process.bundled_node"


class Bundled(RespProgram):
    def __init__(self, python: str, plan: Plan) -> None:
        super().__init__(plan)
        self._python = python

    def launch(self) -> Launch:
        plan = msgspec.json.encode(self.plan).decode()
        return Launch([self._python, "-m", _MAIN, PLAN_FILE], {PLAN_FILE: plan}, is_bundled=True)

    async def identify(self) -> str:
        return ""
