"""What a client has printed, kept short however long it runs."""

from collections import deque
from collections.abc import Iterator

_LINES_AT_EACH_END = 100


class ClientLog:
    """Faults come early in a story, and a long wait may follow, so it keeps both ends."""

    def __init__(self) -> None:
        self._first: list[str] = []
        self._last: deque[str] = deque(maxlen=_LINES_AT_EACH_END)
        self._count = 0
        self._latest: str | None = None
        self._times = 0  # that the latest has come in a row

    def add(self, time: str, text: str) -> None:
        self._times = self._times + 1 if text == self._latest else 1
        self._latest = text
        if self._times > 2:
            lines = self._last or self._first
            lines[-1] = f"[{time}] {text} (the last of {self._times:,} times)\n"
        else:
            lines = self._first if self._count < _LINES_AT_EACH_END else self._last
            lines.append(f"[{time}] {text}\n")
            self._count += 1

    def __iter__(self) -> Iterator[str]:
        yield from self._first
        if left_out := self._count - len(self._first) - len(self._last):
            yield f"… ({left_out:,} left out)\n"
        yield from self._last
