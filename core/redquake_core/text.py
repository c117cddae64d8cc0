"""Text for people to read: counts in words, and users' text made harmless."""

import re

_URL_PASSWORD = re.compile(r"(://?[^:/@\s]*:).*@|(://?)[^:/@\s]+@")  # a Path drops one slash
_QUERY_PASSWORD = re.compile(r"(pass(?:word)?=)[^&\s]*", re.IGNORECASE)


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """Such as "1 story" or "1,200 operations"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey and XML forbids."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def printable_lines(text: str) -> str:
    """Later lines are indented, so that none can pass for a message of ours."""
    return "\n    ".join(map(printable, text.rstrip("\n").split("\n")))


def hide_passwords(text: str) -> str:
    """Mask the password of any URL in `text`."""
    text = _URL_PASSWORD.sub(lambda match: f"{match[1] or match[2]}***@", text)
    return _QUERY_PASSWORD.sub(r"\1***", text)
