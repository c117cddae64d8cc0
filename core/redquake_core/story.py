"""Story files."""

import re
from pathlib import Path

import msgspec

from redquake_core.chaos import ChaosStory
from redquake_core.conformance import ConformanceStory
from redquake_core.errors import UsageError

STORY_FORMAT = 2
_PROFILE_OF_FORMAT_1 = "redis-7.0.15"  # it names none
MAX_STORY_BYTES = 64 * 1024 * 1024
_WIDE_CHARACTER = re.compile(r"Expected `str` matching regex '.*xff.*'")

Story = ChaosStory | ConformanceStory


class _Versioned(msgspec.Struct):
    format: int


def encode_story(story: Story) -> bytes:
    fields = {"format": STORY_FORMAT, **msgspec.to_builtins(story)}
    return msgspec.json.format(msgspec.json.encode(fields), indent=1) + b"\n"


def read_story(path: Path) -> Story:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_STORY_BYTES + 1)
        if len(text) > MAX_STORY_BYTES:
            raise UsageError(f"{path}: a story may be at most {MAX_STORY_BYTES >> 20} MiB")
        version = msgspec.json.decode(text, type=_Versioned).format
        if not 1 <= version <= STORY_FORMAT:
            raise UsageError(
                f"{path}: story format {version} is unknown; this version reads 1 to {STORY_FORMAT}"
            )
        fields = msgspec.json.decode(text)
        del fields["format"]
        if version == 1:
            fields.setdefault("profile", _PROFILE_OF_FORMAT_1)
        story: Story = msgspec.convert(fields, type=Story)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path}: not UTF-8 text; save the story as UTF-8") from None
    except (msgspec.DecodeError, RecursionError) as error:
        cause = _WIDE_CHARACTER.sub(
            "Bytes are written as Latin-1 characters, up to \\\\u00ff", str(error)
        )
        raise UsageError(f"{path}: not a story: {cause}") from None
    return story
