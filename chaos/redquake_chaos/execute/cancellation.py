"""Lets another thread cut short a story that runs in real time."""

from dataclasses import dataclass


@dataclass
class Cancellation:
    hurry: bool = False  # skip to the ending
    stop: bool = False  # clear everything away, and raise `Cancelled`


class Cancelled(Exception):
    pass
