"""Lets another thread cut short a story that runs in real time."""

import math
from dataclasses import dataclass


@dataclass
class Cancellation:
    end_at_ms: float = math.inf  # from this time in the story on, skip to its ending
    stop: bool = False  # clear everything away, and raise `Cancelled`


class Cancelled(Exception):
    pass
