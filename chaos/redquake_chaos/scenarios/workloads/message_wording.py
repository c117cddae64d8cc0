"""What is done with a message, in words, whether or not it is delayed."""

from typing import Any

from redquake_chaos.scenarios.workloads import Ending, Wording
from redquake_checkers.values import show
from redquake_checkers.witness import listed


def message_wording(f: str, value: Any, due: str = "") -> Wording:
    """For a send, receive, ack or drain, as if it succeeded. `due` follows a message being sent."""
    if f == "drain":
        got = "no message" if value in ([], "?") else listed([spoken(each) for each in value])
        drained = Ending(
            f"drains the queue and gets {got}", f"has drained it, and got {got}", "drained"
        )
        return Wording("starts to drain the queue", drained)
    if value is None:
        nothing = Ending("finds no message", "finds none", "nothing", is_routine=True)
        return Wording("asks for a message", nothing)
    message, id = spoken(value), show(value["id"] if isinstance(value, dict) else value)
    if f == "send":
        sent = Ending(f"sends {message}{due}", f"hears that {message} is sent", f"sent {id}")
        return Wording(f"starts to send {message}{due}", sent)
    if f == "ack":
        done = Ending(f"acknowledges {message}", f"has acknowledged {message}", "ack")
        return Wording(f"starts to acknowledge {message}", done)
    received = Ending(f"receives {message}", f"receives {message}", f"got {id}")
    return Wording("asks for a message", received)


def spoken(value: Any) -> str:
    """Such as "message 1", or "turn 2 of message 1"."""
    if not isinstance(value, dict):
        return f"message {show(value)}"
    return (f"turn {value['turn']} of " if "turn" in value else "") + spoken(value["id"])
