"""The passwords that a stack's own files give its servers, for logging in to the copy."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from redquake_worlds.compose.files import Files
from redquake_worlds.compose.private import Blueprint
from redquake_worlds.options import PASSWORD_VARIABLE

_WORD = r"""(?:"([^"\n]+)"|'([^'\n]+)'|([^\s"';]+))"""
_DIRECTIVE = re.compile(
    rf"(?:requirepass[ =]+|masterauth[ =]+|auth-pass +\S+ +|\buser .*? >){_WORD}"
)
_IN_URL = re.compile(r"://[^:/@\s]*:([^/\s]+)@")
_COMMENT = re.compile(r"^\s*#.*", re.MULTILINE)
_SECRET_NAME = re.compile(r"PASS|PWD|AUTH|SECRET|TOKEN|KEY", re.IGNORECASE)
_SWITCHES = ("yes", "no", "true", "false")
_SHORTEST_HIDDEN = 4


def passwords_in(blueprint: Blueprint, files: Files) -> tuple[str, ...]:
    """All that may be one. A node shows which is its own."""
    found = (os.environ.get(PASSWORD_VARIABLE), *_candidates(blueprint, files))
    return tuple(dict.fromkeys(each for each in found if each and each.lower() not in _SWITCHES))


def hidden(text: str, passwords: Sequence[str]) -> str:
    for password in sorted(passwords, key=len, reverse=True):
        if len(password) >= _SHORTEST_HIDDEN:
            text = text.replace(password, "***")
    return text


def _candidates(blueprint: Blueprint, files: Files) -> Iterator[str]:
    texts = dict(files.texts())
    for text in texts.values():
        yield from _passwords_in_text(_COMMENT.sub("", text))
    for container in blueprint.containers.values():
        environment = container.definition.get("environment") or {}
        for name, value in environment.items():
            text = str(value or "").replace("$$", "$")
            yield from [text] if _SECRET_NAME.search(name) else _passwords_in_text(text)
        for key in ("command", "entrypoint"):
            given = container.definition.get(key) or []
            words = [
                each.replace("$$", "$") for each in ([given] if isinstance(given, str) else given)
            ]
            yield from (b for a, b in pairwise(words) if a == "--requirepass")
            yield from _passwords_in_text(" ".join(words))
        for mount in container.mounts:
            content = texts.get(files.names[mount.source], "").strip()
            if _SECRET_NAME.search(mount.target) and "\n" not in content:
                yield content


def _passwords_in_text(text: str) -> Iterator[str]:
    yield from ("".join(groups) for groups in _DIRECTIVE.findall(text))
    yield from _IN_URL.findall(text)
