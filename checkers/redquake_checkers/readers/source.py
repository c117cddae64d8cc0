"""A window of text that slides over a stream and counts lines."""

import codecs
import gzip
import io
import re
import zlib

from redquake_checkers.entry import BadHistory
from redquake_checkers.limits import Limits

MAX_NESTING = 100
TOO_DEEP = f"values are nested more than {MAX_NESTING} deep"
MAX_ENTRY_MB = 32

_BLOCK_BYTES = 1 << 18
_PARSED_BYTES_PER_CHARACTER = 24  # at worst, as in "[[],[],[]]"
_LOOKAHEAD = 4096
_BLANKS = re.compile(r"(?:[\s,]++|;[^\n]*+\n)*+")


class Source:
    """`text[at:]` is what has been fetched and not yet consumed; it starts on `line`."""

    def __init__(self, stream: io.BufferedIOBase, limits: Limits) -> None:
        self._stream = stream
        utf_8 = codecs.getincrementaldecoder("utf-8-sig")()
        self._decoder = io.IncrementalNewlineDecoder(utf_8, translate=True)
        self.limits = limits
        self.text = ""
        self.at = 0
        self.line = 1
        self.ended = False

    def line_at(self, position: int) -> int:
        return self.line + self.text.count("\n", self.at, position)

    def consume(self, end: int) -> None:
        self.line = self.line_at(end)
        self.at = end

    def fetch(self) -> bool:
        """Add more text, ending the last with a newline. False if there was none to add."""
        if self.ended:
            return False
        waiting = len(self.text) - self.at
        if waiting >= MAX_ENTRY_MB << 20:
            raise BadHistory(self.line, f"an entry may be at most {MAX_ENTRY_MB} MB")
        size = min(max(_BLOCK_BYTES, waiting), (MAX_ENTRY_MB << 20) - waiting)
        if size > _BLOCK_BYTES:
            self.limits.reserve((waiting + size) * _PARSED_BYTES_PER_CHARACTER)
        try:
            block = self.limits.run(self._stream.read, size)
            self.ended = len(block) < size
            text = self._decoder.decode(block, final=self.ended)
        except UnicodeDecodeError as error:
            line = self.line_at(len(self.text)) + error.object.count(b"\n", 0, error.start)
            raise BadHistory(line, "not UTF-8 text; save the history as UTF-8") from None
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            cause = f"the gzip data after this line is cut off or damaged: {error}"
            raise BadHistory(self.line_at(len(self.text)), cause) from None
        self.text = self.text[self.at :] + text + ("\n" if self.ended else "")
        self.at = 0
        return True

    def skip_blanks(self) -> str:
        """Pass spaces, commas and comments. Gives the next character, or "" at the end."""
        while True:
            blanks = _BLANKS.match(self.text, self.at)
            assert blanks is not None
            self.consume(blanks.end())
            following = self.text[self.at : self.at + 1]
            in_sight = following != ";" and len(self.text) - self.at >= _LOOKAHEAD
            if in_sight or not self.fetch():
                return following

    def whole_lines(self) -> str:
        """The complete lines at hand, not yet consumed; "" at the end."""
        while (end := self.text.rfind("\n", self.at)) < 0 and self.fetch():
            pass
        return self.text[self.at : end + 1]
