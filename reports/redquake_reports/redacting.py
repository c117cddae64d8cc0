"""Keeps passwords out of every report."""

from typing import Any

import msgspec

from redquake_core.results import Result
from redquake_core.text import hide_passwords

# These quote the command line, where passwords and undecodable bytes turn up.
_TEXTS = ("name", "reason", "error", "run")
_OPTION_LISTS = ("options", "replay_options", "search_options", "world_options")


def fit_to_show(result: Result) -> Result:
    fields: dict[str, Any] = {
        field: _fit(text) for field in _TEXTS if (text := getattr(result, field)) is not None
    }
    for field in _OPTION_LISTS:
        if hasattr(result, field):
            fields[field] = list(map(_fit, getattr(result, field)))
    return msgspec.structs.replace(result, **fields)


def _fit(text: str) -> str:
    return hide_passwords(text).encode(errors="backslashreplace").decode()
