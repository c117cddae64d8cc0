"""Which kind of actor runs a user's code."""

from redquake_chaos.actors.actor import Actor
from redquake_chaos.actors.env import Env
from redquake_chaos.actors.program.actor import ProgramActor
from redquake_chaos.actors.program.command import Program
from redquake_chaos.actors.python.actor import PythonActor
from redquake_chaos.actors.python.code import UserCode


def actor_for(code: UserCode, env: Env) -> Actor:
    if isinstance(code.factory, Program):
        return ProgramActor(code.factory, code, env)
    return PythonActor(code, env)
