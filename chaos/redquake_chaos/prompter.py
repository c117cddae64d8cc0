"""Lets another thread cut short a story that plays in real time."""

from dataclasses import dataclass


@dataclass
class Prompter:
    hurry: bool = False  # skip to the ending
    stop: bool = False  # clear everything away, and raise `Stopped`


class Stopped(Exception):
    pass
