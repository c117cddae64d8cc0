"""Damage to a well-formed command: the mistakes that a server must refuse, and refuse whole."""

from redquake_conformance.generate.draw import Draw
from redquake_conformance.generate.grammar import Syntax
from redquake_conformance.generate.syntax import KEYWORDS
from redquake_conformance.story.steps import Words
from redquake_conformance.target.safety import NO_SUCH_COMMAND

_STRAY_WORDS = (b"x", b"x", b"1", b"0", b"")


def recased(command: Words, syntax: Syntax, draw: Draw) -> Words:
    """Names and options may come in any case."""
    change = draw.pick((bytes.lower, bytes.lower, bytes.capitalize))
    keywords = KEYWORDS[syntax.name]
    return tuple(
        change(word) if at < syntax.entry.name_words or word in keywords else word
        for at, word in enumerate(command)
    )


def damaged(command: Words, syntax: Syntax, draw: Draw, lacking: set[str]) -> Words:
    name, words = command[: syntax.entry.name_words], list(command[syntax.entry.name_words :])
    keywords = [word for word in KEYWORDS[syntax.name] if word.decode() not in lacking]
    keyword_at = [at for at, word in enumerate(words) if word in keywords]
    match draw.between(0, 9):
        case 0 | 1 if words:
            words.pop()
        case 2 if words:
            del words[draw.between(0, len(words) - 1) :]
        case 3 if keyword_at:
            words[draw.pick(keyword_at)] = b"x"
        case 4 | 5 if keywords:  # an option that may clash, repeat, or lack its value
            words.insert(draw.pick([*keyword_at, len(words)]), draw.pick(keywords))
        case 6 | 7 if keywords:  # the options of a second command, whole
            other, options = syntax.sample(draw)
            start = next((at for at, word in enumerate(other) if word in keywords), len(other))
            words += other[start:] if options.isdisjoint(lacking) else [b"x"]
        case 8 if syntax.entry.name_words == 2:
            return (name[0], NO_SUCH_COMMAND, *words)
        case _:
            words.append(draw.pick(_STRAY_WORDS))
    return (*name, *words)
